//! Checks for changes after which Flink restores a state without complaint, although that state no
//! longer means what the new build takes it for.

mod connectors;
mod fields;
mod moved;

use super::assignment::{OldOperator, StateAssignment};
use super::sql;
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::{Meaning, Operator};

const CHECK: Check = Check::StateMeaning;

/// `earlier` are the findings on whether Flink can restore the state at all. An operator that fails
/// there gets no second finding.
pub fn judge(assignment: &StateAssignment, earlier: &[Finding]) -> Vec<Finding> {
    let has_failed = |new: &Operator| {
        let of_types =
            earlier.iter().filter(|it| matches!(it.id, Check::StateSchema | Check::KeyType));
        of_types.filter(|it| it.failed()).any(|it| it.subject.as_deref() == Some(new.label()))
    };
    let moves = moved::Moves::new(assignment);
    let found = assignment.pairs().filter(|(_, new)| !has_failed(new)).filter_map(|(old, new)| {
        let mut all = Vec::from_iter(moves.judge(old, new));
        all.extend(connectors::judge(old, new));
        all.extend(fields::judge(assignment, old, new));
        if let Some(before) = old.in_old_graph {
            all.extend(sql::judge(assignment, old, new));
            all.extend(judge_settings(&before.meaning, &new.meaning, new.label()));
            all.extend(judge_inputs(before, new));
            all.extend(judge_key(before, new));
        }
        Some(with_ways_out(all.into_iter().min_by_key(|it| !it.failed())?, assignment, old, new))
    });
    match (Vec::from_iter(found), assignment.evidence.old) {
        (found, _) if !found.is_empty() => found,
        (_, Some(_)) => vec![CHECK.pass(
            "no window, aggregation, source, SQL clause or field changes what a state means",
        )],
        (_, None) if assignment.evidence.dry_starts.is_none() => Vec::new(),
        (_, None) => vec![CHECK.skipped(
            "the old build is unknown, so flinkup cannot see a changed window, aggregation or SQL \
             clause",
        )],
    }
}

fn with_ways_out(
    finding: Finding,
    assignment: &StateAssignment,
    old: &OldOperator,
    new: &Operator,
) -> Finding {
    let mut finding = finding.about(new.label());
    if !new.is_sql {
        let (entry, side) = (old.entry(), assignment.side);
        finding.hints.push(format!(
            "to start the operator empty, give it a new uid, and add `{entry}` to `{side}`"
        ));
    }
    let key = finding.key();
    finding
        .hint(format!("to keep the state as it is, add `{key}` to the runbook's `accept` section"))
}

fn judge_settings(old: &Meaning, new: &Meaning, label: &str) -> Option<Finding> {
    let change = |of: fn(&Meaning) -> &Option<String>| {
        of(old).clone().zip(of(new).clone()).filter(|(before, after)| before != after)
    };
    if let Some((before, after)) = change(|it| &it.window) {
        return Some(CHECK.fail(format!(
            "the window of `{label}` changes from {before} to {after}. The windows that are open \
             now would keep their old bounds or counts"
        )));
    }
    if let Some((before, after)) = change(|it| &it.aggregation) {
        return Some(CHECK.fail(format!(
            "`{label}` changes from `{before}` to `{after}`, and would continue from the results \
             of `{before}`"
        )));
    }
    let gone = Vec::from_iter(old.pattern.iter().filter(|stage| !new.pattern.contains(stage)));
    if !gone.is_empty() && !new.pattern.is_empty() {
        return Some(CHECK.fail(format!(
            "the pattern of `{label}` no longer has the stage {}, in which a partial match can be \
             waiting",
            words::some_of(gone)
        )));
    }
    let (before, after) = change(|it| &it.interval)?;
    Some(CHECK.warn(format!(
        "the interval of the join `{label}` changes from {before} to {after}. The saved records \
         keep the clean-up timers of the old interval"
    )))
}

/// A function with two inputs may have been changed to match, but Flink's own join has not.
fn judge_inputs(old: &Operator, new: &Operator) -> Option<Finding> {
    let is_swapped = matches!((&old.inputs[..], &new.inputs[..]), ([a, b], [c, d]) if a != b && (a, b) == (d, c));
    (is_swapped && new.meaning.interval.is_some()).then(|| {
        CHECK.fail(format!(
            "the two inputs of the join `{}` swap sides, but the saved records do not",
            new.label()
        ))
    })
}

/// The samples are comparable only if the same operators feed the same type of record.
fn judge_key(old: &Operator, new: &Operator) -> Option<Finding> {
    let mut samples = old.key_samples.iter().zip(&new.key_samples);
    let is_comparable = old.inputs == new.inputs
        && samples.clone().all(|(a, b)| a.record_type.is_some() && a.record_type == b.record_type);
    let (before, after) =
        samples.find(|(before, after)| is_comparable && before.key != after.key)?;
    let example = match before.text.as_ref().zip(after.text.as_ref()) {
        Some((before, after)) => {
            format!("the key `{before}` in the old build, and `{after}` in the new")
        }
        None => "another key in the new build".into(),
    };
    let message = format!(
        "the key selector of `{}` changes: a made-up record gets {example}. The saved state would \
         stay under the old keys",
        new.label()
    );
    Some(CHECK.fail(message))
}
