//! A job that the Flink Kubernetes Operator runs.
//!
//! It is stopped by suspending its resource, and started by a second write, so that the savepoint is
//! on record in between. The resource is never deleted, and Flink is never asked to end the job.

mod intent;
mod server;
mod start;
mod stop;

use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use self::server::ResourceClient;
pub use self::start::TransitionStatus;
use crate::base::{self, Variables};
use crate::flink::{self, Client, Error, Result, ShortLivedTransport};
use crate::kubernetes::{Colours, Quota, Resource, spec};
use crate::runbook::{Address, Kubernetes, ResourceKind};

/// The operator writes the status often, and each write makes ours a conflict.
const WRITE_ATTEMPTS: usize = 10;
/// The API server is shared, and the operator takes seconds anyway.
const BREATH: Duration = Duration::from_millis(100);

pub struct KubernetesOperator {
    flink: Client,
    server: Rc<ResourceClient>,
    variables: Rc<Variables>,
}

impl KubernetesOperator {
    pub(super) fn new(
        address: &Address,
        place: &Kubernetes,
        variables: &Rc<Variables>,
    ) -> base::Result<Self> {
        let server = Rc::new(ResourceClient::new(
            place,
            flink::connect(&"http://jobmanager.invalid".into(), variables)?.0,
        ));
        let flink = if address.url.as_text() == Some("") {
            Client::named(server.clone(), place.to_string(), variables.clone())
        } else {
            let (http, url) = flink::connect(address, variables)?;
            Client::over(Rc::new(ShortLivedTransport(http)), url, variables.clone())
        };
        Ok(Self { flink, server, variables: variables.clone() })
    }

    pub fn kind(&self) -> ResourceKind {
        self.server.place.kind
    }

    /// The secrets in its spec are masked from now on.
    pub async fn resource(&self) -> Result<Resource> {
        let resource = self.server.resource().await.map_err(|miss| self.flink.missed(miss))?;
        let options = spec::options(resource.spec().clone());
        options.plain_secrets().iter().for_each(|(_, secret)| self.variables.hide(secret));
        Ok(resource)
    }

    pub async fn colours(&self, resource: &Resource) -> Result<Colours> {
        if self.kind() != ResourceKind::BlueGreen {
            return Ok(Colours::default());
        }
        self.server.colours(resource).await.map_err(|miss| self.flink.missed(miss))
    }

    /// `None` if they cannot be listed.
    pub async fn quotas(&self) -> Option<Vec<Quota>> {
        self.server.quotas().await.as_ref().map(Quota::all_in)
    }

    /// The spec that an edit starts from.
    pub fn stated(&self, resource: &Resource) -> Value {
        spec::settled(intent::own_spec(resource))
    }

    /// The spec that the job runs. After an aborted transition, the resource states another.
    pub async fn running(&self, resource: &Resource) -> Result<Value> {
        let mut running = self.stated(resource);
        if let Some(child) =
            self.colours(resource).await?.active.filter(|_| resource.job_state() == "FAILING")
        {
            let mut own = spec::settled(child.spec().clone());
            // The operator puts the colour in front of a child's.
            json_patch::merge(
                &mut own,
                &serde_json::json!({"ingress": spec::deployment(&running)["ingress"]}),
            );
            *spec::deployment_mut(&mut running) = own;
        }
        Ok(running)
    }

    /// Has the API server and its webhooks judge a spec, and stores nothing. Returns their objection.
    pub async fn try_out(&self, spec: &Value) -> Result<Option<String>> {
        let change = |live: &Resource| {
            let mut resource = live.clone();
            resource.0["spec"] = start::carrying_on(spec, live);
            Ok(Some(resource))
        };
        match self.write(true, change).await {
            Err(Error::Flink { cause, .. }) => Ok(Some(cause)),
            result => result.map(|()| None),
        }
    }

    /// `change` gets the resource as it is, and returns what it is to be, if anything else.
    async fn write(
        &self,
        is_trial: bool,
        change: impl Fn(&Resource) -> Result<Option<Resource>>,
    ) -> Result<()> {
        for _ in 0..WRITE_ATTEMPTS {
            let Some(changed) = change(&self.resource().await?)? else { return Ok(()) };
            match self
                .server
                .replace(&changed, is_trial)
                .await
                .map_err(|miss| self.flink.missed(miss))?
            {
                Ok(_) => return Ok(()),
                Err((409, _)) => tokio::time::sleep(BREATH).await,
                Err((_, message)) => return Err(self.refusal(&message)),
            }
        }
        Err(self.flink.missed(flink::TransportError::Silence(
            "the resource changes faster than it can be written".into(),
        )))
    }

    fn refusal(&self, cause: &str) -> Error {
        Error::Flink { status: 400, cause: self.said(cause) }
    }

    fn said(&self, text: &str) -> String {
        base::words::clipped(&self.variables.mask(text), 600)
    }
}
