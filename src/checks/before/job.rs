//! Finds the job that a command applies to, and checks that no second copy of it runs.

use crate::base::{JobId, words};
use crate::checks::{Check, Finding};
use crate::flink::JobSummary;
use crate::runbook::JobSelector;

/// Picks one of `candidates`, or explains in the finding why none was picked. `all` lists every job
/// on the cluster.
pub fn found<'a>(
    selector: &JobSelector,
    candidates: &[&'a JobSummary],
    all: &[JobSummary],
    wanted: Option<&JobId>,
) -> (Option<&'a JobSummary>, Finding) {
    let is_wanted = |job: &&JobSummary| wanted.is_none_or(|id| *id == job.id);
    let picked: Vec<_> = candidates.iter().copied().filter(is_wanted).collect();
    let finding = match (&picked[..], wanted) {
        ([job], _) => {
            return (
                Some(job),
                Check::JobFound.pass(format!("`{}` was found as job {}", job.name, job.id)),
            );
        }
        ([], Some(id)) => Check::JobFound.fail(format!("{id} is not a running job {selector}")),
        ([], None) => none_runs(selector, all),
        (several, _) => Check::JobFound
            .fail(format!("{} jobs {selector} are running: {}", several.len(), ids(several)))
            .hint("pick one with `--job-id`"),
    };
    (None, finding)
}

fn none_runs(selector: &JobSelector, all: &[JobSummary]) -> Finding {
    let message = format!("no job {selector} is running");
    if let Some(last) = all.iter().find(|job| selector.matches(&job.name)) {
        return Check::JobFound
            .fail(format!("{message}: the most recent one, {}, is {}", last.id, last.state));
    }
    let live = all.iter().filter(|job| job.is_live()).map(|job| job.name.as_str());
    match selector {
        JobSelector::Name(name) if let Some(nearest) = words::nearest(name, live) => {
            Check::JobFound.fail(message).hint(format!("did you mean `{nearest}`?"))
        }
        _ => Check::JobFound.fail(message),
    }
}

/// Checks that the job does not run yet, so that a first start does not create a second copy.
pub fn absent(selector: &JobSelector, candidates: &[&JobSummary]) -> Finding {
    if candidates.is_empty() {
        return Check::JobAbsent.pass(format!("no job {selector} is running"));
    }
    Check::JobAbsent
        .fail(format!("a job {selector} is already running: {}", ids(candidates)))
        .hint("to replace a running job, use `flinkup upgrade` instead")
}

/// The same check as `absent`, for the cluster that a job is moved to.
pub fn absent_there(selector: &JobSelector, candidates: &[&JobSummary]) -> Finding {
    let finding = absent(selector, candidates);
    Finding {
        message: format!("on the other cluster, {}", finding.message),
        hints: Vec::new(),
        ..finding
    }
}

/// The failure for a job that the journal places on a cluster that does not answer, and that runs
/// on no other cluster.
pub fn other_cluster_unreachable(cause: &str) -> Finding {
    Check::OtherCluster
        .fail(format!("the job may still run on the cluster that it was moved to: {cause}"))
        .hint(
            "make sure that the job is not running on that cluster, and then add `other-cluster` \
             to the runbook's `accept` section",
        )
}

fn ids(jobs: &[&JobSummary]) -> String {
    jobs.iter().map(|job| job.id.to_string()).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::samples::job;
    use crate::flink::JobState;

    #[test]
    fn a_near_miss_is_suggested_and_never_picked() {
        let all = [job("Orders", JobState::Running)];
        let (picked, finding) = found(&JobSelector::Name("orders".into()), &[], &all, None);
        assert!(picked.is_none() && finding.failed());
        assert_eq!(finding.hints, ["did you mean `Orders`?"]);
    }

    #[test]
    fn an_id_cannot_pick_a_job_of_another_name() {
        let all = [job("orders", JobState::Running), job("billing", JobState::Running)];
        let selector = JobSelector::Name("orders".into());
        assert!(found(&selector, &[&all[0]], &all, Some(&all[1].id)).1.failed());
    }
}
