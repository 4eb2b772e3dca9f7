//! Everything that can go wrong between one process and the cluster or the store, drawn from a
//! seed.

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

use super::model::{Model, ModelRequest};
use crate::flink::Transport;

/// The faults that one process meets.
#[derive(Clone, Copy, Debug, Default)]
pub struct FaultPlan {
    /// The chance of a fault in a request that changes something. A read has a tenth of it.
    pub faults: f32,
    /// These count moments. There is one before and one after each write and each such request.
    pub killed_at: Option<u32>,
    /// The JobManager dies. Without high availability, its jobs are lost.
    pub failover_at: Option<u32>,
    /// From then on the store takes no more writes, as if its disk were full.
    pub store_fails_at: Option<u32>,
    /// Each request to the cluster that has this text in its body meets this fault.
    pub always: Option<(&'static str, Fault)>,
}

#[derive(Debug)]
pub struct Faults {
    plan: FaultPlan,
    state: Mutex<FaultState>,
    pub killed: Notify,
}

#[derive(Debug)]
struct FaultState {
    random: fastrand::Rng,
    moment: u32,
    /// When the outage of the cluster ends, and when that of the store does.
    out_until: [Instant; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Dropped,
    ReplyLost,
    Late(u64),
    Repeated,
    Outage,
}

const CLUSTER: usize = 0;
const STORE: usize = 1;

impl Faults {
    pub fn new(plan: FaultPlan, seed: u64) -> Arc<Self> {
        let state = FaultState {
            random: fastrand::Rng::with_seed(seed),
            moment: 0,
            out_until: [Instant::now(); 2],
        };
        Arc::new(Self { plan, state: state.into(), killed: Notify::new() })
    }

    /// Never returns if the process dies here.
    async fn moment(&self) {
        let moment = {
            let mut state = self.state.lock().unwrap();
            state.moment += 1;
            state.moment
        };
        if self.plan.killed_at == Some(moment) {
            self.killed.notify_one();
            std::future::pending().await
        }
    }

    fn draw(&self, server: usize, changes: bool) -> Option<Fault> {
        let FaultState { random, out_until, moment } = &mut *self.state.lock().unwrap();
        let is_full =
            server == STORE && changes && self.plan.store_fails_at.is_some_and(|at| at <= *moment);
        if is_full || Instant::now() < out_until[server] {
            return Some(Fault::Outage);
        }
        if random.f32() >= self.plan.faults / if changes { 1.0 } else { 10.0 } {
            return None;
        }
        // The delays are spread over four orders of magnitude, so that both races and deadlines are
        // hit.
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

pub struct FaultyNetwork {
    pub process: usize,
    pub model: Rc<RefCell<Model>>,
    pub faults: Arc<Faults>,
    pub failover_at: RefCell<Option<u32>>,
}

impl FaultyNetwork {
    pub fn new(process: usize, model: Rc<RefCell<Model>>, faults: Arc<Faults>) -> Self {
        Self { process, model, failover_at: faults.plan.failover_at.into(), faults }
    }
}

#[async_trait(?Send)]
impl Transport for FaultyNetwork {
    fn http(&self) -> &reqwest::Client {
        static HTTP: LazyLock<reqwest::Client> =
            LazyLock::new(|| reqwest::Client::builder().tls_certs_only([]).build().unwrap());
        &HTTP
    }

    async fn send_request(
        &self,
        mut request: reqwest::Request,
    ) -> Result<reqwest::Response, crate::flink::TransportError> {
        let body = match request.body_mut().take() {
            Some(body) => reqwest::Response::from(http::Response::new(body)).text().await.unwrap(),
            None => String::new(),
        };
        let (method, path) = (request.method().to_string(), request.url().path().to_owned());
        let changes = method != "GET";
        let request = ModelRequest { sender: self.process, method, path, body };
        if changes {
            self.faults.moment().await;
        }
        sleep(Duration::from_millis(2)).await;
        let moment = self.faults.state.lock().unwrap().moment;
        if self.failover_at.borrow_mut().take_if(|at| *at <= moment).is_some() {
            self.model.borrow_mut().fail_over();
        }
        if self.model.borrow_mut().has_exited() {
            return Err(crate::flink::TransportError::Absent("connection refused".into()));
        }
        let certain = self.faults.plan.always.filter(|(text, _)| request.body.contains(text));
        let fault = certain.map(|(_, fault)| fault).or(self.faults.draw(CLUSTER, changes));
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
            reply.ok_or(crate::flink::TransportError::NoAnswer("connection reset".into()))?;
        Ok(http::Response::builder().status(status).body(body.to_string()).unwrap().into())
    }
}

#[derive(Debug)]
pub struct FaultyBucket {
    pub files: Arc<InMemory>,
    pub faults: Arc<Faults>,
}

impl FaultyBucket {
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
impl ObjectStore for FaultyBucket {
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

impl Display for FaultyBucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a bucket with faults")
    }
}

fn unreachable() -> object_store::Error {
    object_store::Error::Generic { store: "simulated", source: "connection reset".into() }
}
