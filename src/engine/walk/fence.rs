//! Making sure that an unanswered submit to another cluster never lands.
//!
//! Within one cluster, the next job takes the same id and Flink admits only one of the two. Across
//! two, the id is used up by a job that fails before it has a task.

use super::Walker;
use crate::base::{Problem, Result};
use crate::flink::{Restore, Submission};
use crate::graph;
use crate::journal::{Record, Start};
use crate::runbook::ClaimMode;

impl Walker<'_> {
    /// Afterwards the cluster lists a job under the id: the one that was meant, or a failed one.
    pub(super) async fn fence(&self) -> Result<()> {
        let (run, there) = (self.run(), self.destination());
        let leg = run.leg();
        let (Some(crossing), Start::Intended(job)) = (&leg.course.crossing, &leg.start) else {
            return Ok(());
        };
        // A submit goes out only after the stop.
        let may_be_sent = leg.course.old.is_none() || leg.stopped_at.is_some();
        if !may_be_sent || there.flink().job_state(job).await?.is_some() {
            return Ok(());
        }
        let step = self.site.step(format!("Use up the id of job {}", job.short()));
        let launch =
            there.probe(graph::idling(&format!("flinkup fence of run {}", run.id))).await?;
        let path = &format!("/flinkup-fence-{job}");
        let restore = Restore { path, claim_mode: ClaimMode::NoClaim, drops_state: false };
        let answer = there.target.submit(&launch, job, Some(restore)).await?;
        if there.flink().job_state(job).await?.is_none() {
            return Err(Problem::new(format!("job {job} may still start on the other cluster")));
        }
        // A JobManager that has restarted would also accept the id of a job that it has forgotten.
        if !matches!(answer, Submission::Duplicate)
            && there.flink().cluster().await?.landmark == crossing.landmark
        {
            self.note(Record::Rejected { cause: "its id was used up before it landed".into() });
        }
        step.done("");
        Ok(())
    }
}
