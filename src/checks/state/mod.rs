//! Checks whether a build can restore saved state, and whether its own state will be easy to
//! upgrade.
//!
//! The checks use a snapshot if this machine can read one, and otherwise the old build's job graph.
//! A check fails only if Flink is certain to reject the state or to lose it.

mod assignment;
mod avro;
mod classes;
mod compatibility;
mod drop_state;
pub mod empty;
pub mod from_consistent;
pub mod in_flight;
mod key_type;
mod kryo;
mod mapping;
mod max_parallelism;
mod schema;
mod state_mapping;
mod successor;
#[cfg(test)]
mod tests;
mod uids;

pub use self::assignment::{StateAssignment, StateEvidence};
pub use self::classes::named_in;
pub use self::drop_state::judge as dropped;
pub use self::state_mapping::{OperatorMapping, StateMapping};
use super::{Check, Finding};

/// Checks that each operator's state has a matching operator with a suitable max parallelism. These
/// checks need only the snapshot's `_metadata` file.
pub fn places(assignment: &StateAssignment) -> Vec<Finding> {
    [mapping::judge(assignment), max_parallelism::judge(assignment)].concat()
}

/// Runs all checks on whether the build can restore the state.
pub fn restores(assignment: &StateAssignment) -> Vec<Finding> {
    let types = [key_type::judge, classes::judge, schema::judge].map(|judge| judge(assignment));
    [places(assignment), types.concat()].concat()
}

/// Runs every check of this module. `crosses_major` is true if Flink 1 wrote the state and Flink 2
/// will read it.
pub fn all(assignment: &StateAssignment, crosses_major: bool) -> Vec<Finding> {
    let mut findings = restores(assignment);
    findings.extend(drop_state::judge(assignment));
    findings.extend(habits(assignment, crosses_major));
    findings
}

/// Checks for practices that will make a later upgrade hard.
pub fn habits(assignment: &StateAssignment, crosses_major: bool) -> Vec<Finding> {
    let mut findings = kryo::judge(assignment, crosses_major);
    findings.extend([uids::judge(assignment), max_parallelism::is_set(assignment)]);
    findings
}

/// The findings for a build that the probe could not inspect.
pub fn unprobed(cause: &str, drops: &[String]) -> Vec<Finding> {
    let message = format!("the state cannot be checked, because the graph probe failed: {cause}");
    let mut findings = vec![Check::StateMapping.inconclusive(message)];
    findings.extend((!drops.is_empty()).then(drop_state::unproven));
    findings
}
