//! Whether a build can take over saved state, and how well it will keep its own.
//!
//! The evidence is a snapshot where this machine can read one, and otherwise the old build's graph.
//! A check fails only on what Flink is certain to refuse or to lose.

mod assignment;
mod avro;
mod classes;
mod drop_state;
pub mod empty;
mod fit;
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

/// Whether each operator's state finds its place, which `_metadata` alone decides.
pub fn places(assignment: &StateAssignment) -> Vec<Finding> {
    [mapping::judge(assignment), max_parallelism::judge(assignment)].concat()
}

/// Whether the build can restore the state.
pub fn restores(assignment: &StateAssignment) -> Vec<Finding> {
    let types = [key_type::judge, classes::judge, schema::judge].map(|judge| judge(assignment));
    [places(assignment), types.concat()].concat()
}

/// Every check of this module. `crosses_major`: Flink 1 wrote the state, and Flink 2 will read it.
pub fn all(assignment: &StateAssignment, crosses_major: bool) -> Vec<Finding> {
    let mut findings = restores(assignment);
    findings.extend(drop_state::judge(assignment));
    findings.extend(habits(assignment, crosses_major));
    findings
}

/// What will make a later upgrade hard.
pub fn habits(assignment: &StateAssignment, crosses_major: bool) -> Vec<Finding> {
    let mut findings = kryo::judge(assignment, crosses_major);
    findings.extend([uids::judge(assignment), max_parallelism::is_set(assignment)]);
    findings
}

/// For a build that the probe could not look into.
pub fn unprobed(cause: &str, drops: &[String]) -> Vec<Finding> {
    let message = format!("the graph probe failed: {cause}");
    let mut findings = vec![Check::StateMapping.inconclusive(message)];
    findings.extend((!drops.is_empty()).then(drop_state::unproven));
    findings
}
