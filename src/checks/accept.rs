//! The runbook's `accept`: findings that someone has decided to live with.

use strum::VariantArray;

use super::{Check, Finding, Verdict};
use crate::base::words;
use crate::runbook::{Accepted, Sinks};

/// No run can go on past these, or not without breaking a promise.
const NEVER: &[Check] = &[
    Check::JobFound,
    Check::JobAbsent,
    Check::JobKnown,
    Check::SavepointDir,
    Check::CheckpointRetained,
    Check::DropState,
    Check::PrefixApart,
    Check::Overlap,
    Check::SavepointCopy,
    Check::Promotion,
    Check::LaunchReady,
    Check::ResourceReady,
    Check::Submitted,
    Check::Restored,
    Check::TasksRunning,
];

/// An upgrade's preflight does not make these, so it cannot tell when their entry is not needed.
const ELSEWHERE: &[Check] = &[
    Check::StartEmpty,
    Check::SameResource,
    Check::StateLimit,
    Check::Performance,
    Check::CaughtUp,
    Check::Recovery,
    Check::RecordCounts,
    Check::OutputDiff,
    Check::RollbackPoint,
    Check::TableCommits,
    Check::OffsetsContinue,
    Check::Lag,
    Check::Watermark,
    Check::OutputFresh,
    Check::OutputVisible,
    Check::Commits,
    Check::SavepointExists,
    Check::SavepointAge,
    Check::SnapshotFiles,
    Check::InputReplay,
    Check::InFlight,
    Check::ClaimMode,
    Check::StateFolder,
    Check::UnusedEntry,
    Check::BeforeStop,
    Check::AfterStart,
    Check::Checkpoint,
    Check::Restarts,
    Check::StateSize,
    Check::VertexState,
    Check::OperatorState,
    Check::StateNames,
    Check::Command,
    Check::OnSuccess,
    Check::OnRollback,
];

pub fn apply(accepted: &Accepted, finding: Finding) -> Finding {
    let reason = accepted.get(&finding.key()).or_else(|| accepted.get(&finding.id.to_string()));
    let applies =
        finding.verdict == Verdict::Warn || finding.is_blocking() && !NEVER.contains(&finding.id);
    match reason {
        Some(reason) if applies => {
            Finding { accepted: Some(reason.clone()), hints: Vec::new(), ..finding.as_warning() }
        }
        _ => finding,
    }
}

/// Entries of `accept` that did nothing for these findings. They would hide a later, real one.
pub fn unused(accepted: &Accepted, findings: &[Finding]) -> Vec<Finding> {
    let ids: Vec<_> = Check::VARIANTS.iter().map(Check::to_string).collect();
    let is_used = |key: &str| {
        findings.iter().any(|f| f.accepted.is_some() && (f.key() == key || f.id.to_string() == key))
    };
    let complaint = |key: &String| {
        let id = key.split('/').next().unwrap_or_default();
        let message = match serde_plain::from_str::<Check>(id) {
            Ok(check) if NEVER.contains(&check) => format!("a failed `{id}` cannot be accepted"),
            Ok(check) if ELSEWHERE.contains(&check) => return None,
            Ok(_) => format!("`{key}` no longer applies"),
            Err(_) => match words::nearest(id, ids.iter().map(String::as_str)) {
                Some(nearest) => format!("there is no check `{id}`: did you mean `{nearest}`?"),
                None => format!("there is no check `{id}`"),
            },
        };
        Some(Check::UnusedEntry.warn(message).about(format!("accept.{key}")))
    };
    accepted.keys().filter(|key| !is_used(key)).filter_map(complaint).collect()
}

/// Entries of `sinks` that name no sink of the new build.
pub fn unused_sinks(declared: &Sinks, sinks: &[String]) -> Vec<Finding> {
    let known = if sinks.is_empty() { "none".to_owned() } else { words::quoted(sinks) };
    (declared.keys().filter(|name| !sinks.contains(name)))
        .map(|name| {
            let message = format!("no sink is named `{name}`: the graph shows {known}");
            Check::UnusedEntry.warn(message).about(format!("sinks.{name}"))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepting(keys: &[&str]) -> Accepted {
        keys.iter().map(|key| (key.to_string(), "known".to_owned())).collect()
    }

    #[test]
    fn an_entry_covers_its_check_or_only_its_subject() {
        let verdict = |key, subject| {
            apply(&accepting(&[key]), Check::MaxParallelism.fail("no").about(subject)).verdict
        };
        assert_eq!(verdict("max-parallelism", "count"), Verdict::Warn);
        assert_eq!(verdict("max-parallelism/count", "count"), Verdict::Warn);
        assert_eq!(verdict("max-parallelism/count", "window"), Verdict::Fail);
    }

    #[test]
    fn a_wrong_restore_cannot_be_accepted() {
        assert!(apply(&accepting(&["restored"]), Check::Restored.fail("empty")).failed());
    }

    #[test]
    fn stale_and_misspelt_entries_are_named() {
        let accepted = accepting(&["job-healthy", "slots", "slot", "restored", "state-size"]);
        let findings = [Check::JobHealthy.fail("no"), Check::Slots.pass("enough")];
        let unused = unused(&accepted, &findings.map(|finding| apply(&accepted, finding)));
        let messages: Vec<_> = unused.iter().map(|finding| finding.message.as_str()).collect();
        let expected = [
            "a failed `restored` cannot be accepted",
            "there is no check `slot`: did you mean `slots`?",
            "`slots` no longer applies",
        ];
        assert_eq!(messages, expected);
    }

    #[test]
    fn every_check_is_documented() {
        let page = include_str!("../../docs/checks.md");
        for check in Check::VARIANTS {
            assert!(page.contains(&format!("| `{check}` |")), "{check}");
        }
    }
}
