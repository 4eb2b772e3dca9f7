//! What a run records of a handover, to judge the savepoint that it has yet to take.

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
    /// In the last checkpoint of the job whose state is taken over, if that could be read.
    pub sizes: BTreeMap<OperatorId, u64>,
    pub changes_backend: bool,
    pub drops: Vec<String>,
    /// Preflight found orphans, and `drops` names them all.
    pub may_drop: bool,
}

/// An operator of the build that starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OperatorMapping {
    pub id: OperatorId,
    pub uid_hash: Option<OperatorId>,
    pub label: String,
}

impl From<&Operator> for OperatorMapping {
    fn from(operator: &Operator) -> Self {
        Self { id: operator.id, uid_hash: operator.uid_hash, label: operator.label().to_owned() }
    }
}

impl OperatorMapping {
    /// The id whose state it gets. A hash that the snapshot lists wins, even over its own state.
    pub fn source(&self, is_saved: impl Fn(OperatorId) -> bool) -> OperatorId {
        self.uid_hash.filter(|hash| is_saved(*hash)).unwrap_or(self.id)
    }
}

impl StateMapping {
    /// Each heir that gets something from this snapshot.
    pub fn shares<'a>(
        &'a self,
        snapshot: &'a Snapshot,
    ) -> Vec<(&'a OperatorMapping, &'a SavedOperator)> {
        let saved: HashMap<_, _> = snapshot.operators.iter().map(|op| (op.id, op)).collect();
        let share = |new_operator: &OperatorMapping| {
            saved.get(&new_operator.source(|id| saved.contains_key(&id))).copied()
        };
        self.operators
            .iter()
            .filter_map(|new_operator| Some((new_operator, share(new_operator)?)))
            .collect()
    }

    /// Whether Flink may skip state in this very snapshot. It can only be told to skip every
    /// orphan, so one that is not named forbids it.
    pub fn allows_dropping(&self, snapshot: &Snapshot) -> (bool, Finding) {
        let claimed: HashSet<_> = self.shares(snapshot).iter().map(|(_, saved)| saved.id).collect();
        let is_orphan = |saved: &&SavedOperator| saved.has_state() && !claimed.contains(&saved.id);
        let (named, unnamed): (Vec<_>, Vec<_>) = (snapshot.operators.iter().filter(is_orphan))
            .partition(|orphan| self.drops.iter().any(|entry| orphan.id.is_named(entry)));
        let finding = if unnamed.is_empty() {
            let orphans = words::count(named.len() as u64, "operator");
            Check::DropState.pass(format!("the savepoint itself has {orphans} to drop, all named"))
        } else {
            let ids = words::quoted(unnamed.iter().map(|orphan| orphan.id));
            Check::DropState.fail(format!(
                "the savepoint itself has state for {ids}, which `drop-state` does not name, so \
                 none is dropped"
            ))
        };
        (unnamed.is_empty() && !named.is_empty(), finding.about("savepoint"))
    }
}
