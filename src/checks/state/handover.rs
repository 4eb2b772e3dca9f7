//! The old job's operators, each beside the one that will get its state.

use std::collections::{HashMap, HashSet};

use super::inheritance::{Heir, Inheritance};
use crate::checks::{Check, Finding};
use crate::flink::{Graph, StateSize, Vertex};
use crate::graph::{Blueprint, Holds, Operator};
use crate::savepoint::{Kind, OperatorId, SavedOperator, Serializer, Snapshot, State};

/// All that is known of the state that is handed over.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    /// Or why it cannot be read.
    pub snapshot: Result<&'a Snapshot, &'a str>,
    /// The build that wrote it.
    pub old: Option<&'a Blueprint>,
    pub running: Option<&'a Graph>,
    /// Of the running job's last checkpoint.
    pub sizes: Option<&'a StateSize>,
}

pub struct Handover<'a> {
    pub evidence: Evidence<'a>,
    pub new: &'a Blueprint,
    /// The build's `drop-state`.
    pub drops: &'a [String],
    /// Where `drops` come from, for hints: `to.drop-state`, say.
    pub side: &'static str,
    pub(super) held: Vec<Held<'a>>,
}

/// An operator of the old job.
pub(super) struct Held<'a> {
    pub id: OperatorId,
    pub uid: Option<&'a str>,
    pub name: Option<&'a str>,
    pub holds: Holds,
    pub bytes: Option<u64>,
    pub max_parallelism: Option<u32>,
    pub key: Option<&'a Serializer>,
    pub states: Vec<State>,
    /// Itself in the old build's graph.
    pub built: Option<&'a Operator>,
    pub heir: Option<&'a Operator>,
}

impl Evidence<'_> {
    pub fn none(reason: &str) -> Evidence<'_> {
        Evidence { snapshot: Err(reason), old: None, running: None, sizes: None }
    }
}

impl<'a> Handover<'a> {
    pub fn new(
        evidence: Evidence<'a>,
        new: &'a Blueprint,
        drops: &'a [String],
        side: &'static str,
    ) -> Self {
        let mut held = inventory(evidence);
        let ids: HashSet<_> = held.iter().map(|held| held.id).collect();
        let source = |operator| Heir::from(operator).source(|id| ids.contains(&id));
        let heirs: HashMap<_, _> = new.operators.iter().map(|op| (source(op), op)).collect();
        held.iter_mut().for_each(|held| held.heir = heirs.get(&held.id).copied());
        Self { evidence, new, drops, side, held }
    }

    /// What a run has to remember of it.
    pub fn inheritance(&self) -> Inheritance {
        let checkpoint = self.evidence.snapshot.ok().filter(|read| read.kind == Kind::Checkpoint);
        let saved = checkpoint.iter().flat_map(|checkpoint| &checkpoint.operators);
        Inheritance {
            heirs: self.new.operators.iter().map(Heir::from).collect(),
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
        self.orphans().map(Held::entry).collect()
    }

    /// Whether every operator is known. REST shows only the head of each chain.
    pub(super) fn is_complete(&self) -> bool {
        self.evidence.snapshot.is_ok() || self.evidence.old.is_some()
    }

    /// Why some states and serializers may be unknown.
    pub(super) fn blindness(&self) -> Option<&'a str> {
        self.evidence.snapshot.map_or_else(Some, Snapshot::unread)
    }

    pub(super) fn stateful(&self) -> impl Iterator<Item = &Held<'a>> {
        self.held.iter().filter(|held| held.holds != Holds::No)
    }

    pub(super) fn orphans(&self) -> impl Iterator<Item = &Held<'a>> {
        self.stateful().filter(|held| held.heir.is_none())
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = (&Held<'a>, &'a Operator)> {
        self.stateful().filter_map(|held| Some((held, held.heir?)))
    }

    pub(super) fn is_dropped(&self, held: &Held) -> bool {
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

impl<'a> Held<'a> {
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
            holds: built.map_or(Holds::Maybe, |built| built.holds_state),
            bytes: None,
            max_parallelism: None,
            key: built.and_then(|built| built.key.as_ref()),
            states: Vec::new(),
            built,
            heir: None,
        }
    }

    fn saved(saved: &'a SavedOperator, built: Option<&'a Operator>, head: Option<&'a str>) -> Self {
        let known = Self::new(saved.id, built);
        Self {
            uid: known.uid.or(saved.uid.as_deref()),
            name: known.name.or(saved.name.as_deref()).or(head),
            holds: if saved.has_state() { Holds::Yes } else { Holds::No },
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
            (Holds::Maybe, Some(0)) | (Holds::No, _) => (Holds::No, None),
            (_, Some(1..)) if is_alone => (Holds::Yes, bytes),
            (holds, _) => (holds, None),
        };
        Self { holds, bytes, max_parallelism: vertex.and_then(|v| v.max_parallelism), ..self }
    }
}

fn inventory(Evidence { snapshot, old, running, sizes }: Evidence<'_>) -> Vec<Held<'_>> {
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
        return saved.map(|op| Held::saved(op, built.get(&op.id).copied(), head(op.id))).collect();
    }
    if old.is_none() {
        let heads = vertices.iter().filter_map(|vertex| {
            let name = vertex.operators.first().map(String::as_str);
            let head = Held { name, ..Held::new(OperatorId::parse(&vertex.id)?, None) };
            let bytes = size.get(&*vertex.id).copied();
            Some(head.in_chain(Some(vertex), bytes, vertex.operators.len() == 1))
        });
        return heads.collect();
    }
    let mut holders = HashMap::new();
    for operator in operators.iter().filter(|operator| operator.holds_state != Holds::No) {
        *holders.entry(operator.chain.as_str()).or_insert(0) += 1;
    }
    let built = operators.iter().map(|operator| {
        let chain = operator.chain.as_str();
        let states = operator.states.iter().filter_map(|declared| declared.state()).collect();
        let held = Held { states, ..Held::new(operator.id, Some(operator)) };
        let is_alone = holders.get(chain) == Some(&1);
        held.in_chain(vertex.get(chain).copied(), size.get(chain).copied(), is_alone)
    });
    built.collect()
}
