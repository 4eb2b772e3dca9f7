//! The part of a state assignment that a run records, so that it can later check the savepoint that
//! it takes at the stop.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::Operator;
use crate::savepoint::{OperatorId, SavedOperator, Snapshot};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StateMapping {
    /// Empty if the probe failed.
    #[serde(rename = "heirs")]
    pub operators: Vec<OperatorMapping>,
    /// Each operator's size in the old job's last checkpoint, if that checkpoint could be read.
    pub sizes: BTreeMap<OperatorId, u64>,
    pub changes_backend: bool,
    pub drops: Vec<String>,
    /// True if preflight found operators with state that have no match in the new graph, and
    /// `drops` names all of them.
    pub may_drop: bool,
}

/// An operator of the new build.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OperatorMapping {
    pub id: OperatorId,
    pub uid_hash: Option<OperatorId>,
    pub label: String,
    /// The dry start has shown what becomes of each of the operator's saved states. So any state
    /// that the operator adds cannot be a renamed one that preflight has missed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_known_states: bool,
}

impl From<&Operator> for OperatorMapping {
    fn from(operator: &Operator) -> Self {
        Self {
            id: operator.id,
            uid_hash: operator.uid_hash,
            label: operator.label().to_owned(),
            has_known_states: false,
        }
    }
}

impl OperatorMapping {
    /// The id of the saved operator whose state this operator restores. If the snapshot lists the
    /// operator's `uid_hash`, Flink uses that, even if there is also state under the operator's own
    /// id.
    pub fn source(&self, is_saved: impl Fn(OperatorId) -> bool) -> OperatorId {
        self.uid_hash.filter(|hash| is_saved(*hash)).unwrap_or(self.id)
    }
}

impl StateMapping {
    /// Each new operator that restores state from `snapshot`, together with the saved operator.
    pub fn restored_operators<'a>(
        &'a self,
        snapshot: &'a Snapshot,
    ) -> Vec<(&'a OperatorMapping, &'a SavedOperator)> {
        let saved: HashMap<_, _> = snapshot.operators.iter().map(|op| (op.id, op)).collect();
        let saved_for = |new_operator: &OperatorMapping| {
            saved.get(&new_operator.source(|id| saved.contains_key(&id))).copied()
        };
        self.operators
            .iter()
            .filter_map(|new_operator| Some((new_operator, saved_for(new_operator)?)))
            .collect()
    }

    /// Whether flinkup may allow non-restored state for `snapshot`. Flink can only drop the state
    /// of all unmatched operators at once, so the answer is no if `drop-state` does not name all of
    /// them.
    pub fn allows_dropping(&self, snapshot: &Snapshot) -> (bool, Finding) {
        let restored: HashSet<_> =
            self.restored_operators(snapshot).iter().map(|(_, saved)| saved.id).collect();
        let is_unmatched =
            |saved: &&SavedOperator| saved.has_state() && !restored.contains(&saved.id);
        let (named, unnamed): (Vec<_>, Vec<_>) = (snapshot.operators.iter().filter(is_unmatched))
            .partition(|saved| self.drops.iter().any(|entry| saved.id.is_named(entry)));
        let finding = if unnamed.is_empty() {
            let operators = words::count(named.len() as u64, "operator");
            Check::DropState.pass(format!(
                "the savepoint has {operators} to drop, and `drop-state` names each of them"
            ))
        } else {
            let ids = words::quoted(unnamed.iter().map(|saved| saved.id));
            Check::DropState.fail(format!(
                "the savepoint has state for {ids}, which `drop-state` does not name. flinkup \
                 therefore forbids Flink to drop any state"
            ))
        };
        (unnamed.is_empty() && !named.is_empty(), finding.about("savepoint"))
    }
}
