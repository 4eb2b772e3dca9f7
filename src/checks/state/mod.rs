//! Checks whether a build can restore saved state, and whether its own state will be easy to
//! upgrade.
//!
//! The checks use a snapshot if this machine can read one, and otherwise the old build's job graph.
//! A dry start adds the states that the new build registers. A check fails only if Flink would
//! reject the state, lose it, or restore it into something with another meaning.

mod assignment;
mod classes;
mod compatibility;
mod drop_state;
mod dry_start;
pub mod empty;
pub mod from_consistent;
pub mod id_mapping;
pub mod in_flight;
mod key_type;
mod kryo;
mod kryo_layout;
mod lost;
mod mapping;
mod max_parallelism;
mod meaning;
mod python;
mod schema;
mod sql;
mod state_mapping;
mod successor;
#[cfg(test)]
mod tests;
mod uids;
mod unchecked;
mod verdict;

pub use self::assignment::{StateAssignment, StateEvidence};
pub use self::classes::named_in;
pub use self::drop_state::judge as dropped;
pub use self::dry_start::{DryStarts, judge as opens};
pub use self::schema::changed as changed_schema;
pub use self::sql::{OperatorFate, fates};
pub use self::state_mapping::{OperatorMapping, StateMapping};
use super::before::flink_version::{self, StateWriter};
use super::before::state_backend;
use super::kafka::{self, KafkaOperators};
use super::{Check, Finding};

/// A sink's writer and the CEP operator register these states when they restore, to look for state
/// of older versions.
pub const INTERNAL_STATES: [&str; 3] =
    ["bucket-states", "streaming_committer_raw_states", "sharedBuffer-entries"];

/// Checks that each operator's state has a matching operator with a suitable max parallelism. These
/// checks need only the snapshot's `_metadata` file.
pub fn judge_mapping(assignment: &StateAssignment) -> Vec<Finding> {
    [mapping::judge(assignment), max_parallelism::judge(assignment)].concat()
}

/// Runs all checks on whether the build can restore the state.
pub fn restores(assignment: &StateAssignment) -> Vec<Finding> {
    let types = [key_type::judge, classes::judge, schema::judge].map(|judge| judge(assignment));
    [judge_mapping(assignment), types.concat()].concat()
}

/// Also checks that the new build opens, and that it makes the same use of each state.
pub fn continues(assignment: &StateAssignment) -> Vec<Finding> {
    let mut findings = [dry_start::judge(assignment), restores(assignment)].concat();
    findings.extend(lost::judge(assignment));
    findings.extend(meaning::judge(assignment, &findings));
    findings.extend(unchecked::judge(assignment));
    findings
}

/// Runs every check of this module. `crosses_major` is true if Flink 1 wrote the state and Flink 2
/// will read it.
pub fn all(assignment: &StateAssignment, crosses_major: bool) -> Vec<Finding> {
    let mut findings = continues(assignment);
    findings.extend(drop_state::judge(assignment));
    findings.extend(judge_practices(assignment, crosses_major));
    findings
}

/// Checks for practices that will make a later upgrade hard.
pub fn judge_practices(assignment: &StateAssignment, crosses_major: bool) -> Vec<Finding> {
    let mut findings = kryo::judge(assignment, crosses_major);
    findings.extend([uids::judge(assignment), max_parallelism::is_set(assignment)]);
    findings
}

/// The findings for a build that the probe could not inspect.
pub fn without_job_graph(cause: &str, drops: &[String]) -> Vec<Finding> {
    let message = format!(
        "the state cannot be checked, because flinkup could not read the job graph: {cause}"
    );
    let mut findings = vec![Check::StateMapping.inconclusive(message)];
    findings.extend((!drops.is_empty()).then(drop_state::unproven));
    findings
}

/// Every check of a build against a savepoint that the user has named.
pub fn against_savepoint(assignment: &StateAssignment) -> Vec<Finding> {
    let (evidence, new) = (assignment.evidence, assignment.new);
    let of_kafka = kafka::assignment(evidence, &KafkaOperators::of(new));
    let Ok(snapshot) = evidence.snapshot else {
        return [all(assignment, false), of_kafka].concat();
    };
    let writer = StateWriter::Of(snapshot);
    let mut findings = all(assignment, flink_version::crosses_major(writer, &new.flink_version));
    findings.push(flink_version::judge(writer, &new.flink_version));
    findings.push(state_backend::judge_snapshot(snapshot, &new.settings.state_backend));
    findings.extend(in_flight::judge(assignment, None));
    [findings, of_kafka].concat()
}
