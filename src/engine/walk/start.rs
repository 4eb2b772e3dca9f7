//! Starting the incoming job.
//!
//! A submit with no answer may land later. It is repeated only under the same id, which Flink
//! admits once, and a new id is used only after Flink has refused the last one.

use std::time::Duration;

use super::{Executor, Halt, Walk, patiently};
use crate::base::{JobId, Problem, words};
use crate::checks::state::StateMapping;
use crate::checks::{Check, Finding, accept};
use crate::engine::poller::{CALM, Poller};
use crate::engine::propose::{check_files, check_job_manager};
use crate::flink::{JobSummary, Launch, Restore, Submission};
use crate::graph;
use crate::journal::{
    Attempt, ClusterMove, Cutover, NewJob, OldJob, Record, Run, StartState, StateSource, StopMethod,
};
use crate::runbook::RunValues;
use crate::savepoint::{self, ReadDepth};

const SUBMIT_TIMEOUT: Duration = Duration::from_secs(300);
/// The job is down meanwhile.
const METADATA_TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const CANCEL_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(PartialEq)]
pub(super) enum Progress {
    Started,
    /// The leg has been set back: to end a job that is in the way, or to try the next id.
    SetBack,
}

impl Executor<'_> {
    /// Whatever can fail about the launch fails here, while the old job still runs.
    pub(super) async fn prepare(&self) -> Walk {
        let run = self.run();
        self.check_files_again(run.attempt()).await?;
        if let Some(new) =
            run.attempt().cutover.new.as_ref().filter(|_| run.attempt().job().is_none())
        {
            match self.destination().target.starter() {
                Some(_) => drop(self.order(&run, new, &new.job, false).await?),
                None => {
                    self.check_launcher_again().await?;
                    self.launch(&self.run(), new, &new.job).await?;
                }
            }
        }
        Ok(())
    }

    /// A run of format 1 accepts the lack of the launcher, but its preflight has never tried it.
    async fn check_launcher_again(&self) -> Walk {
        let is_accepted = self.plan.accepted.contains_key(&Check::Launcher.to_string());
        let is_known_to_fail = self.run().attempt().verdict(Check::Launcher).is_some();
        if is_accepted && !is_known_to_fail && self.inherited.is_some() {
            let found = check_job_manager(self.destination(), self.site.context).await?;
            let found = found.map(|finding| accept::apply(&self.plan.accepted, finding));
            self.record_findings(Vec::from_iter(found));
        }
        Ok(())
    }

    /// A run can be resumed long after its preflight, with its outgoing job still running.
    async fn check_files_again(&self, attempt: &Attempt) -> Walk {
        let origin = attempt.cutover.new.as_ref().map(|new| &new.origin);
        let (Some(StateSource::Savepoint(path)), Some(old), Some(_), None) =
            (origin, attempt.old_job(), &self.inherited, attempt.stopped_at)
        else {
            return Ok(());
        };
        if !self.source().listed(old).await?.is_some_and(|job| job.is_up()) {
            return Ok(());
        }
        let storage = &self.site.context.storage;
        let finding = check_files(Some(storage), Some(self.destination()), path, false).await;
        let finding = accept::apply(&self.plan.accepted, finding);
        if !finding.failed() {
            return Ok(());
        }
        let problem = Finding::problem("the savepoint is damaged", [&finding]);
        self.record_findings(vec![finding]);
        Err(Halt::Refused(problem))
    }

    pub(super) async fn start(&self) -> Walk<Progress> {
        let run = self.run();
        let attempt = run.attempt();
        let (Some(new), StartState::Intended(job)) = (&attempt.cutover.new, &attempt.start) else {
            return Ok(Progress::Started);
        };
        let starter = self.destination().target.starter();
        // Straight after our own stop, no earlier submit of ours can have landed.
        if starter.is_none()
            && (self.inherited.is_some() || attempt.cutover.old.is_none())
            && self.has_landed(&run, job).await?
        {
            return Ok(self.landed(new, job));
        }
        if self.inherited.is_some() && self.end_revived(true).await? {
            return Ok(Progress::SetBack);
        }
        let (drops_state, finding) = self.may_drop(&new.state_mapping, attempt.origin()).await;
        let progress = match starter {
            Some(starter) => self
                .have_started(starter, &run, new, job, drops_state)
                .await
                .map(|()| Progress::Started),
            None => self.submit(&run, new, job, drops_state).await,
        };
        // Only now, since a write to the journal would keep the job down.
        self.record_findings(Vec::from_iter(finding));
        progress
    }

    /// Asks the savepoint itself, since an operator can have gained state after preflight. Where
    /// that cannot be read in time, preflight's proof stands.
    async fn may_drop(
        &self,
        state_mapping: &StateMapping,
        path: Option<&str>,
    ) -> (bool, Option<Finding>) {
        let Some(path) = path.filter(|_| !state_mapping.drops.is_empty()) else {
            return (false, None);
        };
        let read = savepoint::read(&self.site.context.storage, path, ReadDepth::Operators);
        match tokio::time::timeout(METADATA_TIMEOUT, read).await {
            Ok(Ok(snapshot)) => {
                let (is_allowed, finding) = state_mapping.allows_dropping(&snapshot);
                (is_allowed, Some(finding))
            }
            _ => (state_mapping.may_drop, None),
        }
    }

    async fn submit(
        &self,
        run: &Run,
        new: &NewJob,
        job: &JobId,
        drops_state: bool,
    ) -> Walk<Progress> {
        let (attempt, cluster) = (run.attempt(), self.destination());
        let mut launch = self.launch(run, new, job).await?;
        let step = self.site.step(format!("Start {}", new.build.name()));
        let poller = Poller::new(SUBMIT_TIMEOUT, CALM);
        let mut may_land = attempt.is_contested(job) || self.is_inherited(job);
        loop {
            let restore = attempt.origin().map(|path| Restore {
                path,
                claim_mode: new.claim_mode,
                drops_state,
            });
            // Someone else may have started a job while this run stopped one, or waited.
            let answer = match cluster.flink().jobs().await {
                Ok(jobs) => {
                    self.refuse_strangers(run, &jobs)?;
                    cluster
                        .flink()
                        .run(&launch, job, restore)
                        .await
                        .inspect_err(|_| may_land = true)
                }
                Err(error) => Err(error),
            };
            let mut waiting_for = match answer {
                Ok(Submission::Accepted) => {
                    self.note(Record::Submitted);
                    step.done(format!("job {job}"));
                    return Ok(Progress::Started);
                }
                Ok(Submission::Duplicate) => {
                    if !may_land && let Some(progress) = self.beaten_to(job).await? {
                        return Ok(progress);
                    }
                    break;
                }
                Ok(Submission::JarGone) => {
                    cluster.forget_uploads();
                    // If the upload fails, the next submit finds the jar gone again.
                    launch = self.launch(run, new, job).await.unwrap_or(launch);
                    "the cluster had lost the jar".to_owned()
                }
                // `main()` can also throw after `execute()`, and leave a job that runs.
                Ok(Submission::Rejected(cause)) => match cluster.flink().job_state(job).await {
                    Ok(Some(state)) if !state.has_ended() => {
                        self.site.warn(format!("the job is there, although Flink said: {cause}"));
                        break;
                    }
                    Ok(state) => {
                        drop(step);
                        if state.is_some() || !may_land {
                            self.note(Record::Rejected { cause: cause.clone() });
                        }
                        return Err(self.not_started(new, &cause));
                    }
                    Err(error) => patiently(error)?,
                },
                Err(error) => patiently(error)?,
            };
            // The trouble may be a change of JobManager, so nothing is sent before a look around.
            loop {
                step.waiting(&waiting_for);
                if !poller.wait().await {
                    drop(step);
                    let limit = words::duration(SUBMIT_TIMEOUT);
                    return Err(
                        self.not_started(new, &format!("no answer in {limit}: {waiting_for}"))
                    );
                }
                match cluster.flink().job_state(job).await {
                    Ok(Some(_)) if may_land => {
                        step.done(format!("job {job} is there"));
                        return Ok(self.landed(new, job));
                    }
                    Ok(_) => match self.end_revived(true).await {
                        Ok(true) => return Ok(Progress::SetBack),
                        Ok(false) => break,
                        Err(Halt::Broken(problem)) => waiting_for = problem.message,
                        Err(halt) => return Err(halt),
                    },
                    Err(error) => waiting_for = patiently(error)?,
                }
            }
        }
        step.done(format!("job {job} is there"));
        Ok(self.landed(new, job))
    }

    /// The id was taken before this process had sent anything that could have landed. `None` if it
    /// can only have been by a repeat of this very request.
    async fn beaten_to(&self, job: &JobId) -> Walk<Option<Progress>> {
        if self.destination().flink().job_state(job).await?.is_none() {
            self.note(Record::Rejected { cause: "a job of the past had that id".into() });
            return Ok(Some(Progress::SetBack));
        }
        // Only the run whose stop Flink has carried out goes on to submit.
        let run = self.run();
        if run.attempt().cutover.old.as_ref().is_some_and(|old| old.end != StopMethod::Cancel)
            && !run.is_side_by_side()
        {
            self.site.warn("Flink got the request to start this job twice, and started it once");
            return Ok(None);
        }
        self.note(Record::Rejected { cause: "another submit had that id".into() });
        let rollback = self.site.context.command("rollback", &["--job-id", &job.to_string()]);
        Err(Halt::Stuck(
            Problem::new(format!("job {job} has been started, but not provably by this run"))
                .detail("another run may have been first, or this run's request has arrived twice")
                .hint(format!("to replace it with the old version: {rollback}")),
        ))
    }

    pub(super) async fn launch(&self, run: &Run, new: &NewJob, job: &JobId) -> Walk<Launch> {
        let values = RunValues::new(&run.id, job, run.attempt().origin());
        let launch = self.site.launch(self.destination(), &new.build, values).await?;
        // There is such a finding only where the launcher cannot run, and the runbook accepts that.
        if run.attempt().verdict(Check::Launcher).is_some() {
            return Ok(launch);
        }
        let keys = self.destination().option_keys().await?;
        Ok(self.destination().probe(graph::launching(&launch.jar, &launch.program, keys)).await?)
    }

    fn is_inherited(&self, job: &JobId) -> bool {
        self.inherited
            .as_ref()
            .is_some_and(|run| run.attempt().start == StartState::Intended(job.clone()))
    }

    /// Whether a job with this id exists. It halts unless that, or the opposite, can be proved.
    async fn has_landed(&self, run: &Run, job: &JobId) -> Walk<bool> {
        let (flink, unsure) = (self.destination().flink(), |problem| Err(Halt::Stuck(problem)));
        // One that this process has yet to send can only be another's, as the submit will show.
        let may_be_ours = self.is_inherited(job) || run.attempt().is_contested(job);
        if may_be_ours && flink.job_state(job).await?.is_some() {
            // It may have run for hours, so it is not cancelled on a guess.
            if run.attempt().is_contested(job) && self.is_inherited(job) {
                return unsure(
                    Problem::new(format!("it is unknown which build job {job} runs"))
                        .detail("two submits used that id, and neither was answered"),
                );
            }
            return Ok(true);
        }
        let mut jobs = flink.jobs().await?;
        if run.attempt().cutover.cluster_move.is_some() {
            jobs.extend(self.source().flink().jobs().await?);
        }
        self.refuse_strangers(run, &jobs)?;
        if let Some(witness) = run.attempt().old_job().or(run.first.old_job())
            && self.is_inherited(job)
            && (!jobs.iter().any(|listed| listed.is_witness(witness))
                || self.has_restarted(run).await?)
        {
            return unsure(Problem::new(format!("it is unknown whether job {job} ever ran"))
                .detail("the cluster has restarted or forgotten the old job, so it may have forgotten that one too")
                .detail("if it did run, starting from the savepoint writes its output again"));
        }
        Ok(false)
    }

    fn refuse_strangers(&self, run: &Run, jobs: &[JobSummary]) -> Walk {
        let Some(stranger) = self.site.strangers(run, jobs).first().copied() else { return Ok(()) };
        let problem = Problem::new(format!("job {} has been started meanwhile", stranger.id));
        Err(Halt::Stuck(problem.detail("flinkup does not start a second job beside it")))
    }

    /// In a move, the old job is no witness to what the other cluster remembers.
    async fn has_restarted(&self, run: &Run) -> Walk<bool> {
        let Some(cluster_move) = &run.attempt().cutover.cluster_move else { return Ok(false) };
        Ok(self.destination().flink().cluster().await?.job_manager_tmp_dir
            != cluster_move.job_manager_tmp_dir)
    }

    /// A job with this id exists, but Flink has not said that it came from our submit.
    fn landed(&self, new: &NewJob, job: &JobId) -> Progress {
        if !self.run().attempt().is_contested(job) {
            self.note(Record::Submitted);
            return Progress::Started;
        }
        let old = OldJob::cancelled(job.clone(), CANCEL_TIMEOUT);
        let new = NewJob { job: job.next(), is_contested: false, ..new.clone() };
        let cluster_move = self.run().attempt().cutover.cluster_move.clone();
        let cluster_move = cluster_move
            .map(|cluster_move| ClusterMove { from: cluster_move.to.clone(), ..cluster_move });
        let cutover = Box::new(Cutover {
            old: Some(old),
            new: Some(new),
            cluster_move,
            ..Cutover::default()
        });
        self.note(Record::Overtaken { cutover });
        Progress::SetBack
    }

    pub(super) fn not_started(&self, new: &NewJob, cause: &str) -> Halt {
        let mut finding = Check::Submitted.fail(cause);
        let mut vertices = new.expected_size.iter().flat_map(|size| &size.vertices);
        if let Some(orphan) = vertices.find(|vertex| cause.contains(&vertex.id)) {
            finding = finding.hint(format!(
                "operator {} is `{}` in the old job: keep its uid and its max parallelism",
                orphan.id, orphan.name,
            ));
        }
        let headline = format!("{} did not start", new.build.name());
        let problem = Finding::problem(&headline, [&finding]);
        self.record_findings(vec![finding]);
        Halt::Failed(problem)
    }
}
