//! Making sure that an unanswered submit never lands.
//!
//! As a rule the next job takes the same id, and Flink admits only one of the two. Where that job is
//! on another cluster, or there is none, the id is used up by one that fails before it has a task.

use super::Executor;
use crate::base::Result;
use crate::flink::Submission;
use crate::journal::{Record, StartState};

impl Executor<'_> {
    /// Afterwards the cluster lists a job under the id: the one that was meant, or a failed one.
    pub(super) async fn fence(&self) -> Result<()> {
        let (run, there) = (self.run(), self.destination());
        let attempt = run.attempt();
        let StartState::Intended(job) = &attempt.start else { return Ok(()) };
        if let Some(starter) = there.target.starter() {
            return self.settle_order(starter, job).await;
        }
        let (cluster_move, is_beside) =
            (attempt.cutover.cluster_move.as_ref(), attempt.cutover.beside.is_some());
        // Any other submit goes out only after the stop.
        let may_be_sent = is_beside
            || cluster_move.is_some()
                && (attempt.cutover.old.is_none() || attempt.stopped_at.is_some());
        if !may_be_sent || there.flink().job_state(job).await?.is_some() {
            return Ok(());
        }
        let step = self.site.step(format!("Use up the id of job {}", job.short()));
        let answer = there.use_up(job, &run.id).await?;
        // A JobManager that has restarted would also accept the id of a job that it has forgotten.
        let job_manager_tmp_dir = there.flink().cluster().await?.job_manager_tmp_dir;
        if !matches!(answer, Submission::Duplicate)
            && cluster_move.is_none_or(|it| it.job_manager_tmp_dir == job_manager_tmp_dir)
        {
            self.note(Record::Rejected { cause: "its id was used up before it landed".into() });
        }
        step.done("");
        Ok(())
    }
}
