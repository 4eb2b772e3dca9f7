//! Holds one request in front of Flink, so that a test can act at that very moment.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use lab::{Proxy, Reply, Request};

use super::Project;

/// When the held request reaches Flink.
#[derive(Clone, Copy, PartialEq)]
pub enum When {
    /// Once the gate opens. flinkup waits for its reply.
    Opened,
    /// Never.
    Never,
}

pub struct Gate {
    pub proxy: Proxy,
    arrived: Receiver<()>,
    release: Sender<()>,
}

impl Gate {
    /// Points the runbook at a proxy that holds the first such request.
    pub fn before(
        project: &mut Project,
        method: &'static str,
        path_end: &'static str,
        when: When,
    ) -> Self {
        let ((arrive, arrived), (release, released)) = (channel(), channel());
        let once = Mutex::new(Some(released));
        let proxy = Proxy::start(&project.cluster.url, move |request| {
            let Some(released) = once.lock().unwrap().take_if(|_| request.is(method, path_end))
            else {
                return Reply::Forward;
            };
            arrive.send(()).unwrap();
            let is_opened = released.recv().is_ok();
            if is_opened && when == When::Opened { Reply::Forward } else { Reply::Reset }
        });
        project.connect_through(&proxy);
        Self { proxy, arrived, release }
    }

    pub fn await_request(&self) {
        self.arrived.recv_timeout(Duration::from_secs(180)).expect("the request");
    }

    pub fn open(&self) {
        self.release.send(()).unwrap();
    }
}

/// Distinguishes the submits of one flinkup process from those of a later one. Each process uploads
/// its own copy of the launcher, so the paths differ.
#[derive(Default)]
pub struct FirstSubmit(OnceLock<String>);

impl FirstSubmit {
    /// Whether this is the first submit that has been seen, or a repeat of it.
    pub fn is(&self, request: &Request) -> bool {
        request.is("POST", "/run") && *self.0.get_or_init(|| request.path.clone()) == request.path
    }
}

/// A proxy rule that simulates a Flink with different internals, on which flinkup's own jar cannot
/// run.
pub fn without_the_launcher(request: &Request) -> Reply {
    match request.method == "POST" && request.path.contains("probe.jar/") {
        true => Reply::Answer(500, r#"{"errors":["java.lang.NoSuchMethodError: gone"]}"#.into()),
        false => Reply::Forward,
    }
}
