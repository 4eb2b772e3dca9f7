//! Starting the incoming job.
//!
//! A submit with no answer may land later. It is repeated only under the same id, which Flink
//! admits once, and a new id is used only after Flink has refused the last one.

use std::time::Duration;

use super::{Halt, Walk, Walker};
use crate::base::{JobId, Problem, words};
use crate::checks::state::Inheritance;
use crate::checks::{Check, Finding};
use crate::engine::pace::{CALM, Pace};
use crate::flink::{Launch, Restore, Submission};
use crate::journal::{Course, Crossing, End, Incoming, Outgoing, Record, Run, Start};
use crate::runbook::RunValues;
use crate::savepoint::{self, Depth};

const SUBMIT_TIMEOUT: Duration = Duration::from_secs(300);
/// The job is down meanwhile.
const METADATA_TIMEOUT: Duration = Duration::from_secs(5);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(300);

/// Whose submit got the job id.
#[derive(PartialEq)]
pub(super) enum Won {
    Ours,
    /// An earlier one, which had gone unanswered. The leg has been set to cancel that job.
    Theirs,
}

impl Walker<'_> {
    /// Whatever can fail about the launch fails here, while the old job still runs.
    pub(super) async fn prepare(&self) -> Walk {
        let run = self.run();
        if let Some(new) = run.leg().course.new.as_ref().filter(|_| run.leg().job().is_none()) {
            self.launch(&run, new, &new.job).await?;
        }
        Ok(())
    }

    pub(super) async fn start(&self) -> Walk<Won> {
        let run = self.run();
        let leg = run.leg();
        let (Some(new), Start::Intended(job)) = (&leg.course.new, &leg.start) else {
            return Ok(Won::Ours);
        };
        // Straight after our own stop there is nothing to ask, and no time to.
        if (self.inherited.is_some() || leg.course.old.is_none())
            && self.has_landed(&run, job).await?
        {
            return Ok(self.landed(new, job));
        }
        let (drops_state, finding) = self.may_drop(&new.inheritance, leg.origin()).await;
        let won = self.submit(&run, new, job, drops_state).await;
        // Only now, since a write to the journal would keep the job down.
        self.record_findings(Vec::from_iter(finding));
        won
    }

    /// Asks the savepoint itself, since an operator can have gained state after preflight. Where
    /// that cannot be read in time, preflight's proof stands.
    async fn may_drop(
        &self,
        inheritance: &Inheritance,
        path: Option<&str>,
    ) -> (bool, Option<Finding>) {
        let Some(path) = path.filter(|_| !inheritance.drops.is_empty()) else {
            return (false, None);
        };
        let read = savepoint::read(&self.site.storage, path, Depth::Operators);
        match tokio::time::timeout(METADATA_TIMEOUT, read).await {
            Ok(Ok(snapshot)) => {
                let (is_allowed, finding) = inheritance.allows_dropping(&snapshot);
                (is_allowed, Some(finding))
            }
            _ => (inheritance.may_drop, None),
        }
    }

    async fn submit(&self, run: &Run, new: &Incoming, job: &JobId, drops_state: bool) -> Walk<Won> {
        let leg = run.leg();
        let mut launch = self.launch(run, new, job).await?;
        let mut step = self.site.step(format!("Start {}", new.build.jar.name()));
        let pace = Pace::new(SUBMIT_TIMEOUT, CALM);
        let mut may_land = leg.is_contested(job) || self.is_inherited(job);
        loop {
            let restore =
                leg.origin().map(|path| Restore { path, claim_mode: new.claim_mode, drops_state });
            let answer = self.destination().target.submit(&launch, job, restore).await;
            let waiting_for = match answer {
                Ok(Submission::Accepted) => {
                    self.note(Record::Submitted);
                    step.done(format!("job {job}"));
                    return Ok(Won::Ours);
                }
                Ok(Submission::Duplicate) => {
                    if !may_land {
                        self.site.warn("Flink got this job twice: if main() starts several, only the first runs");
                    }
                    step.done(format!("job {job} is there"));
                    return Ok(self.landed(new, job));
                }
                Ok(Submission::JarGone) => {
                    drop(step);
                    self.destination().forget_uploads();
                    launch = self.launch(run, new, job).await?;
                    step = self.site.step(format!("Start {}", new.build.jar.name()));
                    "the cluster had lost the jar".to_owned()
                }
                // `main()` can also throw after `execute()`, and leave a job that runs.
                Ok(Submission::Rejected(cause)) => {
                    match self.destination().flink().job_state(job).await {
                        Ok(Some(state)) if !state.has_ended() => {
                            self.site
                                .warn(format!("the job is there, although Flink said: {cause}"));
                            step.done(format!("job {job}"));
                            return Ok(self.landed(new, job));
                        }
                        Ok(state) => {
                            drop(step);
                            if state.is_some() || !may_land {
                                self.note(Record::Rejected { cause: cause.clone() });
                            }
                            return Err(self.not_started(new, &cause));
                        }
                        Err(error) => error.to_string(),
                    }
                }
                Err(error) => {
                    may_land = true;
                    error.to_string()
                }
            };
            step.waiting(&waiting_for);
            if !pace.wait().await {
                drop(step);
                let cause =
                    format!("no answer in {}: {waiting_for}", words::duration(SUBMIT_TIMEOUT));
                return Err(self.not_started(new, &cause));
            }
            if let Ok(Some(_)) = self.destination().flink().job_state(job).await {
                step.done(format!("job {job} is there"));
                return Ok(self.landed(new, job));
            }
        }
    }

    async fn launch(&self, run: &Run, new: &Incoming, job: &JobId) -> Walk<Launch> {
        let values = RunValues { id: Some(&run.id), job: Some(job), savepoint: run.leg().origin() };
        Ok(self.site.launch(self.destination(), &new.build, values).await?)
    }

    fn is_inherited(&self, job: &JobId) -> bool {
        self.inherited.as_ref().is_some_and(|run| run.leg().start == Start::Intended(job.clone()))
    }

    /// Whether a job with this id exists. It halts unless that, or the opposite, can be proved.
    async fn has_landed(&self, run: &Run, job: &JobId) -> Walk<bool> {
        let (flink, unsure) = (self.destination().flink(), |problem| Err(Halt::Unsure(problem)));
        if flink.job_state(job).await?.is_some() {
            // It may have run for hours, so it is not cancelled on a guess.
            if run.leg().is_contested(job) && self.is_inherited(job) {
                return unsure(
                    Problem::new(format!("it is unknown which build job {job} runs"))
                        .detail("two submits used that id, and neither was answered"),
                );
            }
            return Ok(true);
        }
        let mut jobs = flink.jobs().await?;
        if run.leg().course.crossing.is_some() {
            jobs.extend(self.source().flink().jobs().await?);
        }
        if let Some(stranger) = self.site.strangers(run, &jobs).first() {
            return unsure(
                Problem::new(format!("job {} has been started meanwhile", stranger.id))
                    .detail("flinkup does not start a second job beside it"),
            );
        }
        if let Some(witness) = run.leg().old_job().or(run.first.old_job())
            && self.is_inherited(job)
            && (jobs.iter().all(|listed| listed.id != *witness) || self.has_restarted(run).await?)
        {
            return unsure(Problem::new(format!("it is unknown whether job {job} ever ran"))
                .detail("the cluster has restarted or forgotten the old job, so it may have forgotten that one too")
                .detail("if it did run, starting from the savepoint writes its output again"));
        }
        Ok(false)
    }

    /// In a move, the old job is no witness to what the other cluster remembers.
    async fn has_restarted(&self, run: &Run) -> Walk<bool> {
        let Some(crossing) = &run.leg().course.crossing else { return Ok(false) };
        Ok(self.destination().flink().cluster().await?.landmark != crossing.landmark)
    }

    /// A job with this id exists, but Flink has not said that it came from our submit.
    fn landed(&self, new: &Incoming, job: &JobId) -> Won {
        if !self.run().leg().is_contested(job) {
            self.note(Record::Submitted);
            return Won::Ours;
        }
        let old =
            Outgoing { job: job.clone(), build: None, end: End::Cancel, timeout: CANCEL_TIMEOUT };
        let new = Incoming { job: JobId::random(), is_contested: false, ..new.clone() };
        let crossing = self.run().leg().course.crossing.clone();
        let crossing = crossing.map(|crossing| Crossing { from: crossing.to.clone(), ..crossing });
        let course = Box::new(Course { old: Some(old), new: Some(new), crossing });
        self.note(Record::Overtaken { course });
        Won::Theirs
    }

    fn not_started(&self, new: &Incoming, cause: &str) -> Halt {
        let mut finding = Check::Submitted.fail(cause);
        let mut vertices = new.expected_size.iter().flat_map(|size| &size.vertices);
        if let Some(orphan) = vertices.find(|vertex| cause.contains(&vertex.id)) {
            finding = finding.hint(format!(
                "operator {} is `{}` in the old job: keep its uid and its max parallelism",
                orphan.id, orphan.name,
            ));
        }
        let headline = format!("{} did not start", new.build.jar.name());
        let problem = Finding::problem(&headline, [&finding]);
        self.record_findings(vec![finding]);
        Halt::Failed(problem)
    }
}
