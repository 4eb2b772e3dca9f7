//! Preflight where something else starts the job: a launch command, YARN or the operator.

use std::time::Duration;

use super::preflight::{Preflight, Side};
use super::reading::{Reader, Reading};
use crate::base::{JobId, Result};
use crate::checks::Check;
use crate::checks::before::arguments;
use crate::checks::operator::transition::{Transition, deletion_delay, grace_period};
use crate::checks::operator::{self, settings};
use crate::engine::cluster::ObservedJob;
use crate::flink::{Error, Version};
use crate::graph::GraphRequest;
use crate::journal::{Build, NewJob, OldJob, StateSource, StopMethod};
use crate::kubernetes::spec;
use crate::runbook::{Place, ResourceKind, RunValues};
use crate::savepoint::Snapshot;
use crate::target::KubernetesOperator;

/// The operator looks at a transition every 15 s by default, and needs several looks.
const OPERATOR_S_OWN_TIME: Duration = Duration::from_secs(120);

impl Preflight<'_> {
    /// A cluster that is made for this build has the build's Flink.
    pub fn expect(&mut self, build: &Build) {
        let Some(version) =
            flink_of(build).filter(|_| self.there.cluster.target.starter().is_some())
        else {
            return;
        };
        if version.line() != self.there.facts.version.line() {
            self.there.facts.version = version;
        }
    }

    /// Such a cluster takes no probe, so only this machine can look into the jar.
    pub(super) async fn read_here(
        &mut self,
        check: Check,
        side: &Side,
        build: &Build,
        question: GraphRequest<'_>,
    ) -> Result<Option<Reading>> {
        let (site, line) = (self.site, flink_of(build).and_then(|version| version.line()));
        let (Some(jar), Some(home)) =
            (&build.jar, site.home(build).filter(|home| home.version.line() == line))
        else {
            let finding = check.inconclusive(format!("{} cannot be read here", build.name()));
            let hint =
                "a build needs a `jar`, and a `flink-home` of its Flink, when it is first started";
            self.add(finding.hint(hint));
            return Ok(None);
        };
        let mut defaults = side.facts.job_defaults.clone();
        if let Place::Kubernetes(resource) = &side.cluster.address.place {
            defaults.insert("pipeline.name".into(), resource.name.clone());
        }
        let reader = Reader::Home(&home, Some(&defaults).filter(|it| !it.is_empty()));
        let (reading, findings) =
            reader.read(site.context, check, (jar, site.file(jar)), &question).await?;
        self.add_new(findings);
        Ok(reading)
    }

    /// Whether a build could not be read at all, which says nothing against it.
    pub fn is_blind(&self) -> bool {
        self.there.cluster.target.starter().is_some()
            && !self
                .findings
                .iter()
                .any(|it| matches!(it.id, Check::NewGraph | Check::OldGraph) && it.failed())
    }

    /// What the operator would make of an upgrade. A rollback is spared these.
    pub async fn check_change(
        &mut self,
        old: &ObservedJob,
        outgoing: &OldJob,
        new: &NewJob,
        (saved, is_forced): (Option<&Snapshot>, bool),
    ) -> Result<()> {
        let cluster = self.here.cluster.clone();
        let running = outgoing.build.as_ref().and_then(|build| build.options.spec.as_ref());
        let (Some(target), Some(running), Some(wanted)) =
            (cluster.target.operator(), running, &new.build.options.spec)
        else {
            return Ok(());
        };
        let resource = target.resource().await?;
        let colours = target.colours(&resource).await?;
        let runner = if target.kind() == ResourceKind::BlueGreen {
            colours.active.as_ref()
        } else {
            Some(&resource)
        };
        self.add(operator::ready(&resource, runner, &old.job.id));
        self.add(operator::upgrade_mode(running, wanted));
        self.add_all(runner.filter(|_| outgoing.end != StopMethod::Cancel).map(settings::fallback));
        self.add_all(settings::judge(wanted));
        if target.kind() == ResourceKind::BlueGreen {
            let transition = Transition {
                old: running,
                new: wanted,
                colours: &colours,
                quotas: target.quotas().await,
                observe: self.plan.limits.observe,
                state_bytes: new.expected_size.as_ref().map_or(0, |size| size.bytes),
                has_transactions: saved
                    .map(|saved| saved.kafka().any(|(_, it)| !it.prefixes.is_empty())),
                accepts_duplicates: self.site.context.runbook.accepts_duplicates()?,
                is_forced,
                is_counting_down: resource.is_counting_down() && resource.job_state() == "FAILING",
            };
            self.add_all(transition.judge());
        }
        Ok(())
    }

    /// Fits a course to what its target can do, and checks that its job can be started.
    pub async fn fit(
        &mut self,
        old: Option<&mut OldJob>,
        mut new: Option<&mut NewJob>,
    ) -> Result<()> {
        if let Some(new) =
            new.as_deref_mut().filter(|_| self.there.cluster.target.starter().is_some())
        {
            // Nothing here admits an id only once, so an earlier order has been settled instead.
            if std::mem::take(&mut new.is_contested) {
                new.job = JobId::random();
            }
            self.check_launch(&new.build, "next");
            let running = old.as_ref().and_then(|old| old.build.as_ref());
            self.check_arguments(new, running).await?;
        }
        if let Some((old, new)) = old.as_deref().zip(new.as_deref())
            && new.origin == StateSource::LastCheckpoint
            && self.here.cluster.target.starter().is_some()
            && let Some(path) = &old.checkpoint
            && crate::savepoint::last_checkpoint(&self.site.context.storage, path).await.is_none()
        {
            let message =
                "the cluster can go with its job, and this machine cannot see its checkpoints";
            self.add(Check::CheckpointRetained.fail(message).about("storage"));
        }
        let cluster = self.here.cluster.clone();
        match cluster.target.operator() {
            Some(target) => self.fit_to_operator(target, old, new).await,
            None => Ok(()),
        }
    }

    async fn fit_to_operator(
        &mut self,
        target: &KubernetesOperator,
        mut old: Option<&mut OldJob>,
        new: Option<&mut NewJob>,
    ) -> Result<()> {
        let (resource, origin) =
            (target.resource().await?, new.as_ref().map(|new| new.origin.clone()));
        let wanted =
            new.as_ref().and_then(|new| new.build.options.spec.clone()).unwrap_or_default();
        self.add_all(operator::gitops(&resource));
        if let Some(new) = new {
            self.add_all(operator::same(new.build.resource.as_deref(), &resource));
            new.build.resource = Some(resource.uid().into());
            match target.try_out(&wanted).await {
                // `plan` is also for those who may only look.
                Err(error @ Error::Denied { .. }) if self.site.lock.is_none() => {
                    self.add(Check::SpecValid.inconclusive(error.to_string()));
                }
                objection => self.add(operator::valid(objection?)),
            }
        }
        let obstacle = match (target.kind(), old.as_deref_mut(), origin) {
            (
                ResourceKind::BlueGreen,
                Some(old),
                Some(StateSource::Stop | StateSource::Savepoint(_)),
            ) => {
                old.end = StopMethod::Transition;
                old.timeout +=
                    grace_period(&wanted) + deletion_delay(&wanted) + OPERATOR_S_OWN_TIME;
                None
            }
            (ResourceKind::BlueGreen, ..) => Some(
                "the operator changes this resource only by a transition from a running job's savepoint",
            ),
            // Once suspended with a savepoint, it cannot be redeployed from another.
            (ResourceKind::SessionJob, Some(old), Some(StateSource::Savepoint(_))) => {
                old.end = StopMethod::Cancel;
                None
            }
            (_, _, Some(StateSource::Empty)) if spec::upgrade_mode(&wanted) != "stateless" => {
                Some("the operator starts a job with no state only under `upgradeMode: stateless`")
            }
            _ => None,
        };
        self.add_all(obstacle.map(|message| Check::ResourceReady.fail(message).about("kind")));
        if let Some(OldJob { end: StopMethod::Savepoint { directory, .. }, .. }) = old {
            *directory = self.savepoint_dir().unwrap_or_default().to_owned();
        }
        Ok(())
    }

    fn check_launch(&mut self, build: &Build, side: &str) {
        let (check, context) = (Check::LaunchReady, self.site.context);
        let finding = match (&self.there.cluster.address.place, build.options.launch.first()) {
            (Place::Kubernetes(_), _) => return,
            (Place::Yarn(_), _) => match self.site.home(build) {
                Some(home) if home.folder.join("bin/flink").is_file() => {
                    check.pass(format!("Flink {} starts {}", home.version, build.name()))
                }
                _ => {
                    let version = build
                        .home
                        .as_ref()
                        .map(|home| format!(" {}", home.version))
                        .unwrap_or_default();
                    check
                        .fail(format!("{} needs Flink{version} on this machine", build.name()))
                        .hint("name it in `flink-home`")
                }
            },
            (_, Some(program)) => {
                match which::which_in(
                    program.to_string(),
                    context.variables.get("PATH"),
                    context.runbook.folder(),
                ) {
                    Ok(_) => check.pass(format!("`{program}` starts {}", build.name())),
                    Err(_) => check.fail(format!("`{program}` is missing or not executable")),
                }
            }
            (_, None) => check.fail(format!("{} has no `launch`", build.name())),
        };
        self.add(finding.about(side));
    }

    /// Flink passes an application's arguments and options through a file, which can change them.
    async fn check_arguments(&mut self, new: &NewJob, running: Option<&Build>) -> Result<()> {
        let (site, build) = (self.site, &new.build);
        let values = RunValues::new(&self.run, &new.job, None);
        let (program, flink) =
            (site.context.program(build, values)?, flink_of(build).unwrap_or_default());
        let finding = match &self.there.cluster.address.place {
            Place::Kubernetes(resource) => {
                // The operator writes the old format for every Flink 1. A session job goes by REST.
                let has_old_format = resource.kind != ResourceKind::SessionJob
                    && flink.line().is_some_and(|(major, _)| major < 2);
                let running = running.map(|it| site.context.program(it, values)).transpose()?;
                let cut = arguments::cut_by_old_format(&program, running.as_ref());
                has_old_format.then(|| arguments::judge(&build.name(), &flink, &cut))
            }
            _ if let Some(finding) = arguments::on_command_line(&program) => Some(finding),
            Place::Yarn(_) if let Some(home) = site.home(build) => {
                let changed = home.undelivered(&program, &site.context.variables).await?;
                Some(arguments::judge(&build.name(), &flink, &changed))
            }
            _ => None,
        };
        // An old build has run with whatever Flink has made of them.
        self.add_all(finding.map(|it| if self.is_rollback { it.as_warning() } else { it }));
        Ok(())
    }

    /// The way back has to be able to start as well.
    pub fn check_return(&mut self, old: &OldJob) {
        let is_here = self.here.cluster.target.starter().is_some() && !self.is_move();
        old.build.iter().filter(|_| is_here).for_each(|build| self.check_launch(build, "way back"));
    }
}

fn flink_of(build: &Build) -> Option<Version> {
    build
        .options
        .spec
        .as_ref()
        .and_then(spec::flink_version)
        .or(build.home.as_ref().map(|home| home.version.clone()))
}
