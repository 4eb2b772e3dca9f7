//! The old job's operators, each beside the one that will get its state.

use std::collections::{HashMap, HashSet};

use super::state_mapping::{OperatorMapping, StateMapping};
use crate::checks::{Check, Finding};
use crate::flink::{StateSize, Vertex, VertexGraph};
use crate::graph::{HoldsState, JobGraph, Operator};
use crate::savepoint::{Kind, OperatorId, SavedOperator, Serializer, Snapshot, State};

/// All that is known of the state that is handed over.
#[derive(Clone, Copy)]
pub struct StateEvidence<'a> {
    /// Or why it cannot be read.
    pub snapshot: Result<&'a Snapshot, &'a str>,
    /// The build that wrote it.
    pub old: Option<&'a JobGraph>,
    pub running: Option<&'a VertexGraph>,
    /// Of the running job's last checkpoint.
    pub sizes: Option<&'a StateSize>,
}

pub struct StateAssignment<'a> {
    pub evidence: StateEvidence<'a>,
    pub new: &'a JobGraph,
    /// The build's `drop-state`.
    pub drops: &'a [String],
    /// Where `drops` come from, for hints: `to.drop-state`, say.
    pub side: &'static str,
    pub(super) held: Vec<OldOperator<'a>>,
}

/// An operator of the old job.
pub(super) struct OldOperator<'a> {
    pub id: OperatorId,
    pub uid: Option<&'a str>,
    pub name: Option<&'a str>,
    pub holds: HoldsState,
    pub bytes: Option<u64>,
    pub max_parallelism: Option<u32>,
    pub key: Option<&'a Serializer>,
    pub states: Vec<State>,
    /// Itself in the old build's graph.
    pub built: Option<&'a Operator>,
    pub new_operator: Option<&'a Operator>,
}

impl StateEvidence<'_> {
    pub fn none(reason: &str) -> StateEvidence<'_> {
        StateEvidence { snapshot: Err(reason), old: None, running: None, sizes: None }
    }
}

impl<'a> StateAssignment<'a> {
    pub fn new(
        evidence: StateEvidence<'a>,
        new: &'a JobGraph,
        drops: &'a [String],
        side: &'static str,
    ) -> Self {
        let mut held = inventory(evidence);
        let ids: HashSet<_> = held.iter().map(|held| held.id).collect();
        let source = |operator| OperatorMapping::from(operator).source(|id| ids.contains(&id));
        let operators: HashMap<_, _> = new.operators.iter().map(|op| (source(op), op)).collect();
        held.iter_mut().for_each(|held| held.new_operator = operators.get(&held.id).copied());
        Self { evidence, new, drops, side, held }
    }

    /// What a run has to remember of it.
    pub fn state_mapping(&self) -> StateMapping {
        let checkpoint = self.evidence.snapshot.ok().filter(|read| read.kind == Kind::Checkpoint);
        let saved = checkpoint.iter().flat_map(|checkpoint| &checkpoint.operators);
        StateMapping {
            operators: self.new.operators.iter().map(OperatorMapping::from).collect(),
            sizes: saved.map(|operator| (operator.id, operator.bytes)).collect(),
            changes_backend: false,
            drops: self.drops.to_vec(),
            may_drop: self.is_complete()
                && self.orphans().next().is_some()
                && self.orphans().all(|orphan| self.is_dropped(orphan)),
        }
    }

    /// As `drop-state` would name them.
    pub fn orphan_names(&self) -> Vec<String> {
        self.orphans().map(OldOperator::entry).collect()
    }

    /// Whether every operator is known. REST shows only the head of each chain.
    pub(super) fn is_complete(&self) -> bool {
        self.evidence.snapshot.is_ok() || self.evidence.old.is_some()
    }

    /// Why some states and serializers may be unknown.
    pub(super) fn blindness(&self) -> Option<&'a str> {
        self.evidence.snapshot.map_or_else(Some, Snapshot::unread)
    }

    pub(super) fn stateful(&self) -> impl Iterator<Item = &OldOperator<'a>> {
        self.held.iter().filter(|held| held.holds != HoldsState::No)
    }

    pub(super) fn orphans(&self) -> impl Iterator<Item = &OldOperator<'a>> {
        self.stateful().filter(|held| held.new_operator.is_none())
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = (&OldOperator<'a>, &'a Operator)> {
        self.stateful().filter_map(|held| Some((held, held.new_operator?)))
    }

    pub(super) fn is_dropped(&self, held: &OldOperator) -> bool {
        self.drops.iter().any(|entry| held.id.is_named(entry))
    }

    /// The objections. With none, a pass, unless unread state could hide one.
    pub(super) fn conclude(&self, check: Check, found: Vec<Finding>, pass: &str) -> Vec<Finding> {
        match self.blindness() {
            _ if !found.is_empty() => found,
            Some(_) => vec![check.inconclusive("nothing shows in the graphs, and state is unread")],
            None => vec![check.pass(pass)],
        }
    }
}

impl<'a> OldOperator<'a> {
    /// As `accept` names it.
    pub fn label(&self) -> String {
        self.uid.or(self.name).map_or_else(|| self.id.to_string(), Into::into)
    }

    /// As `drop-state` names it.
    pub fn entry(&self) -> String {
        self.uid.map_or_else(|| self.id.to_string(), Into::into)
    }

    /// Each serializer that its state was written with, and the place for which.
    pub fn serializers(&self) -> impl Iterator<Item = (String, &Serializer)> {
        let states = self.states.iter().filter(|state| !state.is_timers()).flat_map(|state| {
            state.serializers().map(|serializer| (format!("state `{}`", state.name), serializer))
        });
        self.key.map(|key| ("the key".to_owned(), key)).into_iter().chain(states)
    }

    fn new(id: OperatorId, built: Option<&'a Operator>) -> Self {
        Self {
            id,
            uid: built.and_then(|built| built.uid.as_deref()),
            name: built.map(|built| built.name.as_str()),
            holds: built.map_or(HoldsState::Maybe, |built| built.holds_state),
            bytes: None,
            max_parallelism: None,
            key: built.and_then(|built| built.key.as_ref()),
            states: Vec::new(),
            built,
            new_operator: None,
        }
    }

    fn saved(saved: &'a SavedOperator, built: Option<&'a Operator>, head: Option<&'a str>) -> Self {
        let known = Self::new(saved.id, built);
        Self {
            uid: known.uid.or(saved.uid.as_deref()),
            name: known.name.or(saved.name.as_deref()).or(head),
            holds: if saved.has_state() { HoldsState::Yes } else { HoldsState::No },
            bytes: Some(saved.bytes),
            max_parallelism: Some(saved.max_parallelism),
            key: saved.key.as_ref().or(known.key.filter(|_| saved.unread.is_some())),
            states: saved.states.clone(),
            ..known
        }
    }

    /// A chain's size settles whether its operators hold state, if it is zero or only one can.
    fn in_chain(self, vertex: Option<&Vertex>, bytes: Option<u64>, is_alone: bool) -> Self {
        let (holds, bytes) = match (self.holds, bytes) {
            (HoldsState::Maybe, Some(0)) | (HoldsState::No, _) => (HoldsState::No, None),
            (_, Some(1..)) if is_alone => (HoldsState::Yes, bytes),
            (holds, _) => (holds, None),
        };
        Self { holds, bytes, max_parallelism: vertex.and_then(|v| v.max_parallelism), ..self }
    }
}

fn inventory(
    StateEvidence { snapshot, old, running, sizes }: StateEvidence<'_>,
) -> Vec<OldOperator<'_>> {
    let vertices = running.map_or(&[][..], |graph| &graph.vertices);
    let vertex: HashMap<_, _> = vertices.iter().map(|v| (v.id.as_str(), v)).collect();
    let sizes = sizes.iter().flat_map(|size| &size.vertices);
    let size: HashMap<_, _> = sizes.map(|v| (v.id.as_str(), v.bytes)).collect();
    let operators = old.map_or(&[][..], |old| &old.operators);

    if let Ok(snapshot) = snapshot {
        let built: HashMap<_, _> = operators.iter().map(|op| (op.id, op)).collect();
        // A chain has the id of its first operator.
        let head = |id: OperatorId| Some(vertex.get(&*id.to_string())?.operators.first()?.as_str());
        let saved = snapshot.operators.iter();
        return saved
            .map(|op| OldOperator::saved(op, built.get(&op.id).copied(), head(op.id)))
            .collect();
    }
    if old.is_none() {
        let heads = vertices.iter().filter_map(|vertex| {
            let name = vertex.operators.first().map(String::as_str);
            let head =
                OldOperator { name, ..OldOperator::new(OperatorId::parse(&vertex.id)?, None) };
            let bytes = size.get(&*vertex.id).copied();
            Some(head.in_chain(Some(vertex), bytes, vertex.operators.len() == 1))
        });
        return heads.collect();
    }
    let mut holders = HashMap::new();
    for operator in operators.iter().filter(|operator| operator.holds_state != HoldsState::No) {
        *holders.entry(operator.chain.as_str()).or_insert(0) += 1;
    }
    let built = operators.iter().map(|operator| {
        let chain = operator.chain.as_str();
        let states = operator.states.iter().filter_map(|declared| declared.state()).collect();
        let held = OldOperator { states, ..OldOperator::new(operator.id, Some(operator)) };
        let is_alone = holders.get(chain) == Some(&1);
        held.in_chain(vertex.get(chain).copied(), size.get(chain).copied(), is_alone)
    });
    built.collect()
}
