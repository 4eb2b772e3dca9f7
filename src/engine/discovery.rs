//! Finds jobs without a runbook, for `jobs` and `init`.

use std::path::Path;
use std::rc::Rc;

use futures_util::future::join_all;

use crate::base::{Problem, Result, Variables, words};
use crate::flink::JobSummary;
use crate::kubernetes::Resource;
use crate::runbook::{Address, Kubernetes, Place, ResourceKind};
use crate::target::{self, Target};

/// Where to look for jobs.
pub enum Scope {
    Cluster(Box<Address>),
    /// What is missing comes from the kubeconfig.
    Namespace {
        namespace: Option<String>,
        context: Option<String>,
    },
}

/// A resource that describes a job.
pub struct Operated {
    pub place: Kubernetes,
    pub resource: Resource,
    /// The resource's job as Flink lists it, or why Flink lists none.
    pub job: Result<JobSummary, String>,
}

impl Operated {
    pub async fn all_in(
        namespace: &Option<String>,
        context: &Option<String>,
        variables: &Rc<Variables>,
    ) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for kind in [ResourceKind::Deployment, ResourceKind::SessionJob, ResourceKind::BlueGreen] {
            let (namespace, context) = (namespace.clone(), context.clone());
            let any = Kubernetes { kind, name: String::new(), namespace, context };
            for resource in target::resources_like(&any, variables).await? {
                let (name, namespace) = (resource.name().into(), Some(resource.namespace().into()));
                found.push((Kubernetes { name, namespace, ..any.clone() }, resource));
            }
        }
        let is_child = |name: &str| {
            let parent = name.strip_suffix("-blue").or(name.strip_suffix("-green"));
            found
                .iter()
                .any(|(it, _)| it.kind == ResourceKind::BlueGreen && Some(&*it.name) == parent)
        };
        let has_job = |(place, resource): &&(Kubernetes, Resource)| match place.kind {
            ResourceKind::Deployment => {
                resource.spec()["job"].is_object() && !is_child(&place.name)
            }
            ResourceKind::SessionJob | ResourceKind::BlueGreen => true,
        };
        let with_job = async |(place, resource): &(Kubernetes, Resource)| {
            let job = job_of(place, variables).await.map_err(|problem| problem.message);
            Self { place: place.clone(), resource: resource.clone(), job }
        };
        Ok(join_all(found.iter().filter(has_job).map(with_job)).await)
    }

    /// Picks the resource that has this name, or whose job has it.
    pub fn named(mut all: Vec<Self>, name: &str) -> Result<Self> {
        let names: Vec<_> = all.iter().map(Self::name).collect();
        all.retain(|it| {
            it.place.name == name
                || it.name() == name
                || it.job.as_ref().is_ok_and(|job| job.name == name)
        });
        match all.len() {
            1 => Ok(all.remove(0)),
            0 => Err(Problem::new(format!(
                "no resource and no job in this namespace is named `{name}`"
            ))
            .hint(format!(
                "the namespace has: {}",
                if names.is_empty() { "none".into() } else { words::some_of(&names) }
            ))),
            _ => Err(Problem::new(format!("several resources match `{name}`"))
                .hint(format!("name one of {}", words::quoted(all.iter().map(Self::name))))),
        }
    }

    /// The name as kubectl takes it.
    pub fn name(&self) -> String {
        format!("{}/{}", self.place.kind.singular(), self.place.name)
    }
}

pub fn address_of(place: &Kubernetes) -> Address {
    Address { place: Place::Kubernetes(place.clone()), .."".into() }
}

pub fn open(address: &Address, variables: &Rc<Variables>) -> Result<Box<dyn Target>> {
    target::open(address, variables, Path::new(""))
}

async fn job_of(place: &Kubernetes, variables: &Rc<Variables>) -> Result<JobSummary> {
    let target = open(&address_of(place), variables)?;
    let state = target.resource().await?.expect("this target has a resource");
    let runner = state.runner();
    let listed =
        target.flink().jobs().await?.into_iter().find(|job| Some(&job.id) == runner.job().as_ref());
    listed.ok_or_else(|| Problem::new(format!("its status is {}", runner.job_state())))
}
