//! All that can go wrong between one process and the cluster or the store, drawn from a seed.

use std::cell::RefCell;
use std::fmt::{self, Display};
use std::rc::Rc;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::model::{Model, Request};
use crate::flink::Transport;

/// The weather for one process.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    /// The chance of a fault in a request that changes something. One that reads has a tenth.
    pub faults: f32,
    /// Counted in moments: one before and one after each write and each such request.
    pub killed_at: Option<u32>,
    pub failover_at: Option<u32>,
}

#[derive(Debug)]
pub struct Faults {
    weather: Weather,
    state: Mutex<State>,
    pub killed: Notify,
}

#[derive(Debug)]
struct State {
    random: fastrand::Rng,
    moment: u32,
    /// For the cluster, and for the store.
    out_until: [Instant; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Dropped,
    ReplyLost,
    Late(u64),
    Repeated,
    Outage,
}

const CLUSTER: usize = 0;
const STORE: usize = 1;

impl Faults {
    pub fn new(weather: Weather, seed: u64) -> Arc<Self> {
        let state = State {
            random: fastrand::Rng::with_seed(seed),
            moment: 0,
            out_until: [Instant::now(); 2],
        };
        Arc::new(Self { weather, state: state.into(), killed: Notify::new() })
    }

    /// Never returns if the process dies here.
    async fn moment(&self) {
        let moment = {
            let mut state = self.state.lock().unwrap();
            state.moment += 1;
            state.moment
        };
        if self.weather.killed_at == Some(moment) {
            self.killed.notify_one();
            std::future::pending().await
        }
    }

    fn draw(&self, server: usize, changes: bool) -> Option<Fault> {
        let State { random, out_until, .. } = &mut *self.state.lock().unwrap();
        if Instant::now() < out_until[server] {
            return Some(Fault::Outage);
        }
        if random.f32() >= self.weather.faults / if changes { 1.0 } else { 10.0 } {
            return None;
        }
        // Spread over four orders of magnitude, so that both races and deadlines are hit.
        let ms = 10_f32.powf(1.0 + 4.0 * random.f32()) as u64;
        let faults =
            [Fault::Dropped, Fault::ReplyLost, Fault::Late(ms), Fault::Repeated, Fault::Outage];
        let fault = random.choice(faults);
        if fault == Some(Fault::Outage) {
            out_until[server] = Instant::now() + Duration::from_millis(ms);
        }
        fault
    }
}

pub struct Line {
    pub process: usize,
    pub model: Rc<RefCell<Model>>,
    pub faults: Arc<Faults>,
    pub failover_at: RefCell<Option<u32>>,
}

impl Line {
    pub fn new(process: usize, model: Rc<RefCell<Model>>, faults: Arc<Faults>) -> Self {
        Self { process, model, failover_at: faults.weather.failover_at.into(), faults }
    }
}

#[async_trait(?Send)]
impl Transport for Line {
    fn http(&self) -> &reqwest::Client {
        static HTTP: LazyLock<reqwest::Client> =
            LazyLock::new(|| reqwest::Client::builder().tls_certs_only([]).build().unwrap());
        &HTTP
    }

    async fn carry(
        &self,
        mut request: reqwest::Request,
    ) -> Result<reqwest::Response, crate::flink::TransportError> {
        let body = match request.body_mut().take() {
            Some(body) => reqwest::Response::from(http::Response::new(body)).text().await.unwrap(),
            None => String::new(),
        };
        let (method, path) = (request.method().to_string(), request.url().path().to_owned());
        let changes = method != "GET";
        let request = Request { sender: self.process, method, path, body };
        if changes {
            self.faults.moment().await;
        }
        sleep(Duration::from_millis(2)).await;
        let moment = self.faults.state.lock().unwrap().moment;
        if self.failover_at.borrow_mut().take_if(|at| *at <= moment).is_some() {
            self.model.borrow_mut().fail_over();
        }
        let fault = self.faults.draw(CLUSTER, changes);
        let reply = {
            let mut model = self.model.borrow_mut();
            match fault {
                None => Some(model.handle(&request)),
                Some(Fault::Outage) => Some((502, "Bad Gateway".into())),
                Some(Fault::Repeated) => Some((model.handle(&request), model.handle(&request)).1),
                Some(Fault::ReplyLost) => Some(model.handle(&request)).filter(|_| false),
                Some(Fault::Late(ms)) => {
                    model.deliver_late(request, ms);
                    None
                }
                Some(Fault::Dropped) => None,
            }
        };
        if changes {
            self.faults.moment().await;
        }
        let (status, body) =
            reply.ok_or(crate::flink::TransportError::Silence("connection reset".into()))?;
        Ok(http::Response::builder().status(status).body(body.to_string()).unwrap().into())
    }
}

#[derive(Debug)]
pub struct Bucket {
    pub files: Arc<InMemory>,
    pub faults: Arc<Faults>,
}

impl Bucket {
    async fn reach(&self, changes: bool) -> Result<Option<Fault>> {
        sleep(Duration::from_millis(5)).await;
        match self.faults.draw(STORE, changes) {
            Some(Fault::Dropped | Fault::Outage) => Err(unreachable()),
            Some(Fault::Late(ms)) => {
                sleep(Duration::from_millis(ms)).await;
                Ok(None)
            }
            fault => Ok(fault),
        }
    }
}

#[async_trait]
impl ObjectStore for Bucket {
    async fn put_opts(
        &self,
        key: &Path,
        bytes: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.faults.moment().await;
        let fault = self.reach(true).await?;
        let mut result = self.files.put_opts(key, bytes.clone(), options.clone()).await;
        if fault == Some(Fault::Repeated) {
            result = self.files.put_opts(key, bytes, options).await;
        }
        self.faults.moment().await;
        if fault == Some(Fault::ReplyLost) { Err(unreachable()) } else { result }
    }

    async fn get_opts(&self, key: &Path, options: GetOptions) -> Result<GetResult> {
        self.reach(false).await?;
        self.files.get_opts(key, options).await
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.reach(false).await?;
        self.files.list_with_delimiter(prefix).await
    }

    async fn put_multipart_opts(
        &self,
        key: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.files.put_multipart_opts(key, options).await
    }

    fn delete_stream(
        &self,
        keys: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.files.delete_stream(keys)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.files.list(prefix)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.files.copy_opts(from, to, options).await
    }
}

impl Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a bucket with faults")
    }
}

fn unreachable() -> object_store::Error {
    object_store::Error::Generic { store: "simulated", source: "connection reset".into() }
}
