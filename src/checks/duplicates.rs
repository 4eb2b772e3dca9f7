//! Works out which output is written a second time when a job goes back to an earlier snapshot.

use serde::{Deserialize, Serialize};

use super::input::{InputReplay, Replayability};
use super::kafka::replay::Range;
use super::{Check, Finding};
use crate::base::words;
use crate::flink::{Checkpoints, JobSummary};
use crate::graph::JobGraph;
use crate::runbook::{SinkKind, Sinks};
use crate::savepoint;

/// What has been written since the snapshot. The variants are ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Written {
    /// No task has run.
    Nothing,
    /// Tasks have run, but no checkpoint has completed.
    Uncommitted,
    Unknown,
    /// At least this many checkpoints have completed.
    Committed(u32),
}

impl Written {
    /// What this job has written since `savepoint`. A new JobManager counts checkpoints from 0
    /// again, so a count of 0 proves something only if the job's latest restore was from the
    /// savepoint.
    pub fn by(job: &JobSummary, checkpoints: &Checkpoints, savepoint: Option<&str>) -> Self {
        let restored = checkpoints.restored.as_ref().and_then(|restored| restored.path());
        match checkpoints.completed_by(&job.id) {
            0 if job.may_be_cleanup_only() => Self::Unknown,
            0 if job.tasks.total == 0 && !job.is_live() => Self::Nothing,
            0 if restored.zip(savepoint).is_some_and(|(a, b)| savepoint::same(a, b)) => {
                Self::Uncommitted
            }
            0 => Self::Unknown,
            completed => Self::Committed(completed),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DuplicateRisk {
    None,
    Possible,
    Certain,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replay {
    pub duplicates: DuplicateRisk,
    pub reason: String,
    /// The Kafka input whose committed output is written again.
    pub ranges: Vec<Range>,
    /// If false, the job may have committed more than `ranges` shows.
    pub ranges_are_whole: bool,
}

impl Replay {
    /// Output is certain to be written again only if its input is certain to be read again.
    pub fn given(self, input: Option<&InputReplay>) -> Self {
        let is_replayable = input.is_none_or(|it| it.verdict == Replayability::Possible);
        if is_replayable || self.duplicates != DuplicateRisk::Certain {
            return self;
        }
        let reason = format!("if the sources read their input again, {}", self.reason);
        let is_impossible = input.is_some_and(InputReplay::is_impossible);
        let duplicates = if is_impossible { DuplicateRisk::Possible } else { self.duplicates };
        Self { duplicates, reason, ..self }
    }
}

/// `sinks` are the sinks in the job graph. If the graph shows no sink, the job writes its output in
/// some other way, and nothing is known about that output's guarantee.
pub fn judge(written: Written, sinks: &[String], declared: &Sinks) -> Replay {
    let all_are = |kinds: &[SinkKind]| {
        let is = |sink| declared.get(sink).is_some_and(|kind| kinds.contains(kind));
        !sinks.is_empty() && sinks.iter().all(is)
    };
    let (duplicates, reason) = match written {
        Written::Nothing => (DuplicateRisk::None, "no task has run since the savepoint".to_owned()),
        _ if all_are(&[SinkKind::Idempotent]) => {
            (DuplicateRisk::None, "input is read again, but every sink is idempotent".to_owned())
        }
        Written::Committed(checkpoints) => (
            DuplicateRisk::Certain,
            format!(
                "the output of at least {} is written again, even by an exactly-once sink",
                words::count(checkpoints, "completed checkpoint"),
            ),
        ),
        Written::Unknown => (
            DuplicateRisk::Possible,
            "flinkup does not know what was written since the savepoint".to_owned(),
        ),
        Written::Uncommitted if all_are(&[SinkKind::Idempotent, SinkKind::Transactional]) => (
            DuplicateRisk::None,
            "no later checkpoint completed, and every sink is transactional or idempotent".into(),
        ),
        Written::Uncommitted => {
            let is_unsafe = |sink: &&String| {
                declared.get(*sink).is_none_or(|kind| *kind == SinkKind::AppendOnly)
            };
            let unsafe_sinks = words::quoted(sinks.iter().filter(is_unsafe));
            let unsafe_sinks =
                if unsafe_sinks.is_empty() { "the job's output" } else { &unsafe_sinks };
            let reason = format!(
                "no later checkpoint completed, but the runbook's `sinks` section does not \
                 declare {unsafe_sinks} as transactional or idempotent"
            );
            (DuplicateRisk::Possible, reason)
        }
    };
    Replay { duplicates, reason, ranges: Vec::new(), ranges_are_whole: false }
}

/// Iceberg and Paimon sinks remember the last checkpoint id that they committed. After a rollback,
/// the job uses the same checkpoint ids again, so these sinks can skip their commits.
pub fn table_commits(written: Written, job_graph: &JobGraph) -> Option<Finding> {
    let mut formats =
        ["org.apache.iceberg.", "org.apache.paimon."].into_iter().zip(["Iceberg", "Paimon"]);
    let has = |package| job_graph.operators.iter().any(|op| op.class.starts_with(package));
    let (_, format) = formats.find(|(package, _)| written >= Written::Unknown && has(*package))?;
    let message = format!(
        "{format} can skip commits until the job's checkpoint ids are higher than those that were \
         used since the savepoint"
    );
    Some(Check::TableCommits.warn(message).hint("to avoid that, roll back with `--keep-progress`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_is_listed_with_no_tasks_may_have_run_under_another_job_manager() {
        use crate::flink::JobState::{Canceled, Failed, Finished, Initializing};
        let cases = [
            ("orders", Failed, Written::Nothing),
            ("orders", Initializing, Written::Unknown),
            ("orders", Canceled, Written::Unknown),
            ("orders", Finished, Written::Unknown),
            ("unknown", Failed, Written::Unknown),
        ];
        for (name, state, expected) in cases {
            let mut job = crate::checks::samples::job(name, state);
            job.tasks.total = 0;
            assert_eq!(
                Written::by(&job, &Checkpoints::default(), None),
                expected,
                "{name} {state}"
            );
        }
    }

    #[test]
    fn a_count_of_zero_proves_nothing_once_the_job_has_restored_something_else() {
        let job = crate::checks::samples::job("orders", crate::flink::JobState::Running);
        let written = |path: &str| {
            let restored =
                crate::flink::Restored { external_path: Some(path.into()), is_unclaimed: None };
            let checkpoints = Checkpoints { restored: Some(restored), ..Checkpoints::default() };
            Written::by(&job, &checkpoints, Some("/savepoints/1"))
        };
        assert_eq!(written("file:/savepoints/1"), Written::Uncommitted);
        assert_eq!(written(&format!("file:/checkpoints/{}/chk-7", job.id)), Written::Committed(1));
        assert_eq!(written("file:/checkpoints/chk-7"), Written::Unknown);
    }

    #[test]
    fn duplicates_are_ruled_out_only_if_every_sink_is_safe() {
        use DuplicateRisk::{Certain, None, Possible};
        use SinkKind::{AppendOnly, Idempotent, Transactional};
        let cases: [(Written, &[SinkKind], DuplicateRisk); 9] = [
            (Written::Nothing, &[], None),
            (Written::Uncommitted, &[Transactional, Idempotent], None),
            (Written::Uncommitted, &[Transactional], Possible),
            (Written::Uncommitted, &[Transactional, AppendOnly], Possible),
            (Written::Unknown, &[Transactional, Transactional], Possible),
            (Written::Committed(1), &[Transactional, Transactional], Certain),
            (Written::Committed(1), &[Idempotent, Transactional], Certain),
            (Written::Committed(1), &[Idempotent], Certain),
            (Written::Committed(1), &[Idempotent, Idempotent], None),
        ];
        let sinks = ["a", "b"].map(String::from);
        for (written, kinds, expected) in cases {
            let declared = sinks.iter().cloned().zip(kinds.iter().copied()).collect();
            assert_eq!(
                judge(written, &sinks, &declared).duplicates,
                expected,
                "{written:?} {kinds:?}"
            );
        }
    }

    #[test]
    fn a_table_format_is_warned_of_once_checkpoints_may_have_completed() {
        let class = "org.apache.iceberg.flink.sink.IcebergFilesCommitter".to_owned();
        let operators =
            vec![crate::graph::Operator { class, ..crate::checks::samples::operator("a") }];
        let job_graph = JobGraph { operators, ..JobGraph::default() };
        let warns = |written| table_commits(written, &job_graph).is_some();
        assert_eq!([Written::Uncommitted, Written::Committed(2)].map(warns), [false, true]);
    }

    #[test]
    fn a_graph_with_no_visible_sink_proves_nothing() {
        let declared = [("a".to_owned(), SinkKind::Idempotent)].into();
        assert_eq!(judge(Written::Uncommitted, &[], &declared).duplicates, DuplicateRisk::Possible);
    }
}
