//! The client for YARN's ResourceManager, which also tells where an application's JobManager is.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Method, Request, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::base::{self, JobId, Variables, http, process, words};
use crate::flink::{self, Transport, TransportError};
use crate::runbook::{self, Address, RunValues};

const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
const LIVE: &str = "NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Application {
    pub id: String,
    name: String,
    pub state: String,
    /// This is SUCCEEDED once its job has finished, and KILLED once its job was cancelled.
    #[serde(default)]
    pub final_status: String,
    #[serde(default)]
    pub diagnostics: String,
    #[serde(default)]
    application_tags: String,
    /// Flink registers its REST address in this field.
    #[serde(rename = "amRPCAddress")]
    address: Option<String>,
}

pub struct Manager {
    pub place: runbook::Yarn,
    /// The client for the ResourceManager, which must not get the JobManager's credentials.
    own_http: reqwest::Client,
    http: reqwest::Client,
    variables: Rc<Variables>,
    folder: PathBuf,
    /// Which of the ResourceManagers has answered last.
    active: Cell<usize>,
    found: RefCell<Option<Url>>,
}

impl Application {
    pub fn is_live(&self) -> bool {
        LIVE.split(',').any(|state| state == self.state)
    }
}

impl Manager {
    pub fn new(
        address: &Address,
        place: &runbook::Yarn,
        variables: &Rc<Variables>,
        folder: &Path,
    ) -> base::Result<Self> {
        let url =
            if place.has_tls { "https://jobmanager.invalid" } else { "http://jobmanager.invalid" };
        let own = Address {
            ca_file: address.ca_file.clone(),
            ..place.resource_managers[0].as_str().into()
        };
        Ok(Self {
            place: place.clone(),
            own_http: flink::connect(&own, variables)?.0,
            http: flink::connect(&Address { url: url.into(), ..address.clone() }, variables)?.0,
            variables: variables.clone(),
            folder: folder.into(),
            active: Cell::default(),
            found: RefCell::default(),
        })
    }

    /// Each application that flinkup starts gets this tag. The runbook then still finds the job,
    /// even if it names the first application by its id.
    pub fn successor_tag(&self) -> String {
        format!("flinkup-for-{}", JobId::derived(&self.place.application))
    }

    pub async fn live(&self) -> Result<Vec<Application>, TransportError> {
        let (wanted, successor) = (&self.place.application, self.successor_tag());
        let mut all = self.list(("states", LIVE)).await?;
        all.retain(|it| {
            let mut tags = it.application_tags.split(',');
            [&it.id, &it.name].contains(&wanted)
                || tags.any(|tag| tag == successor || tag.eq_ignore_ascii_case(wanted))
        });
        Ok(all)
    }

    pub async fn list(
        &self,
        (key, value): (&str, &str),
    ) -> Result<Vec<Application>, TransportError> {
        let path = format!("ws/v1/cluster/apps?deSelects=resourceRequests&{key}={value}");
        let mut reply = self.ask(Method::GET, &path, None).await?;
        let listed = reply.pointer_mut("/apps/app").map_or(json!([]), Value::take);
        serde_json::from_value(listed)
            .map_err(|error| TransportError::NoAnswer(format!("this is not YARN's API ({error})")))
    }

    pub async fn kill(&self, application: &Application) -> Result<(), TransportError> {
        let path = format!("ws/v1/cluster/apps/{}/state", application.id);
        self.ask(Method::PUT, &path, Some(json!({"state": "KILLED"}))).await.map(drop)
    }

    /// A standby ResourceManager answers with a redirect, and then the next one is asked.
    async fn ask(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Value, TransportError> {
        let (all, mut failures) = (&self.place.resource_managers, Vec::new());
        for index in (0..all.len()).map(|turn| (self.active.get() + turn) % all.len()) {
            let manager = all[index].trim_end_matches('/');
            let mut request = self.own_http.request(method.clone(), format!("{manager}/{path}"));
            if let Some(value) =
                self.authorization(manager).await.map_err(TransportError::Denied)?
            {
                request = request.header("authorization", value);
            }
            request = request.header("accept", "application/json").timeout(REPLY_TIMEOUT);
            let reply = body.iter().fold(request, |request, body| request.json(body)).send().await;
            let cause = match reply {
                Ok(reply) if matches!(reply.status().as_u16(), 401 | 403) => {
                    return Err(TransportError::Denied(format!(
                        "the ResourceManager says HTTP {}",
                        reply.status()
                    )));
                }
                Ok(reply) if reply.status().is_success() => match reply.json().await {
                    Ok(json) => {
                        self.active.set(index);
                        return Ok(json);
                    }
                    Err(_) => "its reply is not JSON".to_owned(),
                },
                Ok(reply) => format!("HTTP {}", reply.status()),
                Err(error) => http::cause(error),
            };
            failures.push(format!("the ResourceManager at {manager}: {cause}"));
        }
        Err(TransportError::NoAnswer(failures.join(", and ")))
    }

    /// The command is run for each request, because Kerberos accepts a token only once.
    async fn authorization(&self, url: &str) -> Result<Option<String>, String> {
        let fill = |word: &runbook::Template| word.fill(&self.variables, RunValues::default());
        let line: base::Result<Vec<_>> = self.place.auth_command.iter().map(fill).collect();
        let line = line.map_err(|problem| problem.message)?;
        let Some((program, args)) = line.split_first() else { return Ok(None) };
        let mut command = process::command(program, &self.folder);
        let output = command.args(args).env("FLINKUP_URL", url).kill_on_drop(true).output();
        let output = tokio::time::timeout(REPLY_TIMEOUT, output)
            .await
            .map_err(|_| "`auth-command` has timed out")?;
        let output = output.map_err(|error| format!("cannot run `auth-command`: {error}"))?;
        if !output.status.success() {
            let said = self.variables.mask(&String::from_utf8_lossy(&output.stderr));
            return Err(format!(
                "`auth-command` ended with {}",
                process::describe_exit(output.status, &said)
            ));
        }
        Ok(Some(String::from_utf8_lossy(&output.stdout).trim().to_owned()))
    }

    async fn locate(&self) -> Result<(String, Url), TransportError> {
        let live = self.live().await?;
        let [Application { id, state, address, .. }] = &live[..] else {
            let none = "no live application has that id, name or tag".to_owned();
            return Err(match live.is_empty() {
                true if self.place.is_session => TransportError::NoAnswer(none),
                true => TransportError::Absent(none),
                false => TransportError::NoAnswer(format!(
                    "it could be any of {}",
                    words::some_of(live.iter().map(|it| &it.id))
                )),
            });
        };
        let scheme = if self.place.has_tls { "https" } else { "http" };
        let url = address
            .as_ref()
            .filter(|_| state == "RUNNING")
            .and_then(|at| format!("{scheme}://{at}").parse().ok());
        url.map(|url| (id.clone(), url)).ok_or_else(|| match state.as_str() {
            "RUNNING" => TransportError::Denied(format!(
                "the ResourceManager hides the JobManager's address of {id}, as it does from a \
                 user who may not view the application (`yarn.view.acls`)"
            )),
            _ => TransportError::NoAnswer(format!("{id} is {state}, and shows no JobManager")),
        })
    }

    async fn send(&self, mut request: Request, base: &Url) -> Result<Response, TransportError> {
        let mut url = base.clone();
        url.set_path(request.url().path());
        url.set_query(request.url().query());
        *request.url_mut() = url;
        let reply = self.http.send_request(request).await;
        self.found.replace(reply.is_ok().then(|| base.clone()));
        reply
    }
}

#[async_trait(?Send)]
impl Transport for Manager {
    fn http(&self) -> &reqwest::Client {
        &self.http
    }

    /// Each attempt of an application has another address, so a failure causes a new lookup.
    async fn send_request(&self, request: Request) -> Result<Response, TransportError> {
        if let Some(base) = self.location() {
            return self.send(request, &base).await;
        }
        let (id, base) = self.locate().await?;
        match self.send(request, &base).await {
            Err(TransportError::NoAnswer(cause))
                if self.ask(Method::GET, &format!("proxy/{id}/overview"), None).await.is_ok() =>
            {
                Err(TransportError::NoAnswer(format!(
                    "only YARN's web proxy reaches the JobManager, and the proxy cannot carry a \
                     savepoint request. Run flinkup on a machine that can reach {base} ({cause})"
                )))
            }
            reply => reply,
        }
    }

    fn location(&self) -> Option<Url> {
        self.found.borrow().clone()
    }
}
