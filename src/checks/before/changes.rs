//! Lists what changes between two releases, and checks whether too much changes at once.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::flink::{Runtime, Settings};
use crate::graph::{JobGraph, Operator};

const MODE: &str = "checkpoint mode";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub kind: ChangeKind,
    pub subject: String,
    /// `None` for something that is added. In the same way, `to` is `None` for something that is
    /// removed.
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    Runtime,
    TimeZone,
    Library,
    Operator,
    Parallelism,
    Checkpointing,
}

/// One side of the comparison. A value that is missing on either side is not compared.
pub struct Release<'a> {
    pub runtime: &'a Runtime,
    pub settings: Option<&'a Settings>,
    pub job_graph: Option<&'a JobGraph>,
    pub parallelism: u32,
}

#[derive(Default)]
struct Changes(Vec<Change>);

pub fn between(old: &Release, new: &Release) -> Vec<Change> {
    let mut changes = Changes::default();
    let (before, after) = (old.runtime, new.runtime);
    changes.add(ChangeKind::Runtime, "Flink", Some(&before.flink), Some(&after.flink));
    for (kind, subject, old, new) in [
        (ChangeKind::Runtime, "Java", &before.java, &after.java),
        (ChangeKind::TimeZone, "time zone", &before.time_zone, &after.time_zone),
    ] {
        if old.is_some() && new.is_some() {
            changes.add(kind, subject, old.as_ref(), new.as_ref());
        }
    }
    changes.add(
        ChangeKind::Parallelism,
        "parallelism",
        Some(old.parallelism),
        Some(new.parallelism),
    );
    if let Some((before, after)) = old.job_graph.zip(new.job_graph) {
        let zones =
            [before, after].map(|build| build.sql_time_zone.as_deref().unwrap_or("default"));
        changes.add(ChangeKind::TimeZone, "SQL time zone", Some(zones[0]), Some(zones[1]));
        for name in BTreeSet::from_iter(before.libraries.keys().chain(after.libraries.keys())) {
            changes.add(
                ChangeKind::Library,
                name,
                before.libraries.get(name),
                after.libraries.get(name),
            );
        }
        changes.operators(before, after, [old.parallelism, new.parallelism]);
    }
    if let Some((before, after)) = old.settings.zip(new.settings) {
        // For a job with no checkpoints, Flink reports another mode than the job graph has.
        let has_mode = before.interval.is_some() && after.interval.is_some();
        let pairs = settings(before).into_iter().zip(settings(after));
        for ((subject, old), (_, new)) in pairs.filter(|((it, _), _)| has_mode || *it != MODE) {
            changes.add(ChangeKind::Checkpointing, subject, Some(old), Some(new));
        }
    }
    changes.0
}

impl Changes {
    fn add<T: ToString>(
        &mut self,
        kind: ChangeKind,
        subject: &str,
        from: Option<T>,
        to: Option<T>,
    ) {
        let [from, to] = [from, to].map(|value| value.map(|value| value.to_string()));
        if from != to {
            self.0.push(Change { kind, subject: subject.to_owned(), from, to });
        }
    }

    /// `rescale` is the job's old and new parallelism. An operator that only follows that change is
    /// not listed.
    fn operators(&mut self, old: &JobGraph, new: &JobGraph, rescale: [u32; 2]) {
        let mut removed: HashMap<_, _> = old.operators.iter().map(|op| (op.id, op)).collect();
        let subject = |operator: &Operator| format!("operator `{}`", operator.label());
        for after in &new.operators {
            let by_hash = after.uid_hash.and_then(|hash| removed.remove(&hash));
            let before = by_hash.or_else(|| removed.remove(&after.id));
            self.add(
                ChangeKind::Operator,
                &subject(after),
                before.map(|op| &op.name),
                Some(&after.name),
            );
            if let Some(before) = before.filter(|op| [op.parallelism, after.parallelism] != rescale)
            {
                let subject = format!("parallelism of `{}`", after.label());
                self.add(
                    ChangeKind::Parallelism,
                    &subject,
                    Some(before.parallelism),
                    Some(after.parallelism),
                );
            }
        }
        for before in old.operators.iter().filter(|op| removed.contains_key(&op.id)) {
            self.add(ChangeKind::Operator, &subject(before), Some(&before.name), None);
        }
    }
}

fn settings(settings: &Settings) -> [(&'static str, String); 7] {
    let switch = |is_on| if is_on { "on" } else { "off" }.to_owned();
    [
        ("checkpoint interval", settings.interval.map_or(switch(false), words::duration)),
        ("checkpoint timeout", words::duration(settings.timeout)),
        ("pause between checkpoints", words::duration(settings.min_pause)),
        (MODE, settings.mode.to_lowercase()),
        ("unaligned checkpoints", switch(settings.unaligned_checkpoints)),
        ("retained checkpoints", switch(settings.externalization.enabled)),
        ("state backend", settings.state_backend.to_string()),
    ]
}

/// Warns about a release that changes both the runtime and the set of operators. If that release
/// fails, it is hard to tell which change caused the failure. Returns `None` if the runtime does
/// not change.
pub fn mixed(changes: &[Change], knows_both_graphs: bool) -> Option<Finding> {
    let runtime = &changes.iter().find(|change| change.kind == ChangeKind::Runtime)?.subject;
    let adds_or_removes_operator =
        |c: &&Change| c.kind == ChangeKind::Operator && (c.from.is_none() || c.to.is_none());
    let check = Check::MixedChange;
    Some(match changes.iter().filter(adds_or_removes_operator).count() as u64 {
        0 if knows_both_graphs => check
            .pass(format!("the {runtime} version changes, and no operator is added or removed")),
        0 => check.inconclusive(format!(
            "the {runtime} version changes, and flinkup cannot tell whether the operators change \
             too, because the old graph is unknown"
        )),
        count => {
            let operators = words::count(count, "operator");
            check
                .warn(format!(
                    "this release changes {runtime}, and adds or removes {operators} at the same \
                     time"
                ))
                .hint(
                    "first move the unchanged job to the new version, and then change its graph in \
                     a separate release",
                )
        }
    })
}
