//! An HTTP proxy in front of a real cluster, for the replies that Flink will not give on demand.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::thread;

use crate::Cluster;

/// A request's first line.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
}

impl Request {
    pub fn is(&self, method: &str, path_end: &str) -> bool {
        self.method == method && self.path.ends_with(path_end)
    }
}

/// What the proxy does with a request.
pub enum Reply {
    /// Passes it on, and the reply back.
    Forward,
    /// Passes it on, and drops the connection in place of the reply.
    Lose,
    /// Drops the connection with the body half read. Flink sees nothing.
    Reset,
    /// Closes the connection at once, and passes the request on when the receiver hears or hangs up.
    Delay(Receiver<()>),
    /// Passes it on with the first text in its body replaced by the second, of the same length.
    Garble(&'static str, &'static str),
    /// Answers with this status and body. Flink sees nothing.
    Answer(u16, String),
}

type Script = dyn Fn(&Request) -> Reply + Send + Sync;

/// Serves until it is dropped.
pub struct Proxy {
    pub url: String,
    address: SocketAddr,
    seen: Arc<Mutex<Vec<Request>>>,
    closed: Arc<AtomicBool>,
}

impl Proxy {
    /// `script` runs before each request is passed on, so it can also act at that moment.
    pub fn start(
        cluster: &Cluster,
        script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let flink: SocketAddr = cluster.url.trim_start_matches("http://").parse().unwrap();
        let (seen, closed) = (Arc::<Mutex<Vec<_>>>::default(), Arc::<AtomicBool>::default());
        let proxy = Self {
            url: format!("http://{address}"),
            address,
            seen: seen.clone(),
            closed: closed.clone(),
        };
        let script: Arc<Script> = Arc::new(move |request| {
            seen.lock().unwrap().push(request.clone());
            script(request)
        });
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !closed.load(Ordering::SeqCst)) {
                let script = script.clone();
                // An error only means that one side hung up.
                thread::spawn(move || serve(client?, flink, &*script));
            }
        });
        proxy
    }

    /// How many requests of this kind have arrived.
    pub fn count(&self, method: &str, path_end: &str) -> usize {
        self.seen.lock().unwrap().iter().filter(|request| request.is(method, path_end)).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        // Wakes the listener, so that it sees the flag.
        let _ = TcpStream::connect(self.address);
    }
}

/// A message's start line and headers, rewritten to close the connection after it.
struct Head {
    text: String,
    length: u64,
}

fn read_head(from: &mut impl BufRead) -> io::Result<Head> {
    let mut head = Head { text: String::new(), length: 0 };
    for line in from.lines() {
        let line = line?;
        if line.is_empty() {
            head.text += "connection: close\r\n\r\n";
            return Ok(head);
        }
        let lower = line.to_lowercase();
        if let Some(length) = lower.strip_prefix("content-length:") {
            head.length = length.trim().parse().unwrap();
        }
        if !lower.starts_with("connection:") {
            head.text += &format!("{line}\r\n");
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}

fn relay(head: &Head, from: impl Read, mut to: impl Write) -> io::Result<()> {
    to.write_all(head.text.as_bytes())?;
    io::copy(&mut from.take(head.length), &mut to).map(drop)
}

fn serve(client: TcpStream, flink: SocketAddr, script: &Script) -> io::Result<()> {
    let mut from_client = BufReader::new(&client);
    let head = read_head(&mut from_client)?;
    let mut words = head.text.split(' ').map(str::to_owned);
    let request = Request { method: words.next().unwrap(), path: words.next().unwrap() };
    match script(&request) {
        Reply::Reset => {
            io::copy(&mut from_client.take(head.length / 2), &mut io::sink())?;
        }
        Reply::Answer(status, body) => {
            relay(&head, from_client, io::sink())?;
            let headers = format!("content-length: {}\r\nconnection: close", body.len());
            write!(&client, "HTTP/1.1 {status} Scripted\r\n{headers}\r\n\r\n{body}")?;
        }
        Reply::Delay(release) => {
            let mut held = Vec::new();
            relay(&head, from_client, &mut held)?;
            client.shutdown(Shutdown::Both)?;
            let _ = release.recv();
            let mut server = TcpStream::connect(flink)?;
            server.write_all(&held)?;
            return read_head(&mut BufReader::new(&server)).map(drop);
        }
        reply @ (Reply::Forward | Reply::Lose | Reply::Garble(..)) => {
            let server = TcpStream::connect(flink)?;
            if let Reply::Garble(from, to) = reply {
                let body = io::read_to_string(from_client.take(head.length))?;
                relay(&head, body.replace(from, to).as_bytes(), &server)?;
            } else {
                relay(&head, from_client, &server)?;
            }
            let mut from_server = BufReader::new(&server);
            let answer = read_head(&mut from_server)?;
            if !matches!(reply, Reply::Lose) {
                relay(&answer, from_server, &client)?;
            }
        }
    }
    client.shutdown(Shutdown::Both)
}
