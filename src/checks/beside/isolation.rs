//! Where two builds would meet, if they ran at once.

use std::collections::{BTreeSet, HashSet};

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::{Connector, JobGraph, Operator};
use crate::runbook::Switchover;
use crate::savepoint::{OperatorId, Snapshot};
use crate::storage::Location;

pub struct IsolationEvidence<'a> {
    pub new: &'a JobGraph,
    /// Every build whose places are production's.
    pub live: Vec<&'a JobGraph>,
    pub saved: Option<&'a Snapshot>,
    /// The runbook's word for sinks that cannot be seen into.
    pub isolated: &'a [String],
}

/// An operator of the new build, and how it meets the live job.
struct Meeting<'a> {
    operator: &'a Operator,
    how: String,
    is_certain: bool,
}

impl IsolationEvidence<'_> {
    /// Each sink, with all that comes after it: its committer, and any compactor.
    pub fn sinks(&self) -> Vec<OperatorId> {
        let mut sinks = HashSet::new();
        for operator in self.live.iter().chain([&self.new]).flat_map(|build| &build.operators) {
            let follows = operator.inputs.iter().any(|input| sinks.contains(input));
            if operator.connector.is_sink || follows || self.is_declared(operator) {
                sinks.extend([operator.id].into_iter().chain(operator.uid_hash));
            }
        }
        BTreeSet::from_iter(sinks).into_iter().collect()
    }

    pub fn for_rehearsal(&self) -> Vec<Finding> {
        let found = self.meetings().into_iter().map(|Meeting { operator, how, is_certain }| {
            let hint = match is_certain {
                true => "give it a place of its own, in `rehearsal.args`".to_owned(),
                false => format!(
                    "once it cannot touch production, add `{}` to `rehearsal.isolated`",
                    operator.sink_name()
                ),
            };
            Check::Isolation.fail(how).about(operator.label()).hint(hint)
        });
        let pass = "its topics, folders and consumer groups are not the live job's";
        [Check::Isolation.unless(found.collect(), pass), self.prefixes()].concat()
    }

    /// Also returns whether the two jobs may write to one place.
    pub fn for_green(&self, switchover: &Switchover) -> (Vec<Finding>, bool) {
        let meetings = self.meetings();
        let found = meetings.iter().map(|Meeting { operator, how, .. }| {
            let finding = match (switchover.accepts_duplicates, operator.connector.is_sink) {
                (false, _) => Check::Overlap.fail(how).hint(
                    "tell the two apart with `${run:colour}`, or set `blue-green.duplicates: accept`",
                ),
                (true, true) => Check::Overlap.warn(format!(
                    "{how}. Records come twice, and a replayed upsert can overwrite a newer value"
                )),
                (true, false) => Check::Overlap.warn(format!("{how}. Its offsets will jump about")),
            };
            finding.about(operator.label())
        });
        let findings =
            Check::Overlap.unless(found.collect(), "the two jobs share no output and no group");
        (
            [findings, self.prefixes()].concat(),
            meetings.iter().any(|it| it.operator.connector.is_sink),
        )
    }

    /// Two sinks with one prefix fence each other, and one that pools its ids aborts every
    /// transaction whose id starts with its prefix.
    fn prefixes(&self) -> Vec<Finding> {
        fn prefix(operator: &Operator) -> Option<&str> {
            operator.connector.kafka_sink.as_ref()?.transactional_prefix()
        }
        let saved =
            self.saved.iter().flat_map(|saved| saved.kafka()).flat_map(|(_, it)| &it.prefixes);
        let live: Vec<_> =
            self.live_operators().filter_map(prefix).chain(saved.map(String::as_str)).collect();
        let judge = |operator: &Operator| {
            let own = prefix(operator)?;
            let finding = match live.iter().find(|live| live.starts_with(own) || own.starts_with(**live)) {
                Some(live) => Check::PrefixApart
                    .fail(format!("its prefix `{own}` and the live job's `{live}` would fence each other"))
                    .hint("give it a prefix that does not begin with the other, nor the other with it"),
                None => Check::PrefixApart.pass(format!("`{own}` is apart from the live job's")),
            };
            Some(finding.about(operator.label()))
        };
        self.new.operators.iter().filter_map(judge).collect()
    }

    fn meetings(&self) -> Vec<Meeting<'_>> {
        let meeting = |operator| {
            let (how, is_certain) = self.shared(operator).map(|how| (how, true)).or_else(|| {
                let how = format!(
                    "flinkup cannot see whether `{}` writes where the live job does",
                    Operator::sink_name(operator)
                );
                self.is_opaque(operator).then_some((how, false))
            })?;
            Some(Meeting { operator, how, is_certain })
        };
        self.new.operators.iter().filter_map(meeting).collect()
    }

    fn shared(&self, operator: &Operator) -> Option<String> {
        let (own, label) = (&operator.connector, operator.label());
        self.live_operators().map(|live| &live.connector).find_map(|live| {
            let group = |it: &Connector| it.kafka_source.as_ref()?.group.clone();
            let topics = own.kafka_sink.iter().flat_map(|sink| &sink.topics).filter(|topic| {
                live.kafka_sink.as_ref().is_some_and(|sink| sink.topics.contains(topic))
                    || live
                        .kafka_source
                        .as_ref()
                        .is_some_and(|it| it.subscribes_to(topic) == Some(true))
            });
            let folders = own.folder.as_ref().zip(live.folder.as_ref());
            match (group(own), folders, words::quoted(topics)) {
                (Some(own), ..) if Some(&own) == group(live).as_ref() => {
                    Some(format!("`{label}` reads as the live job's group `{own}`"))
                }
                (_, Some((own, live)), _)
                    if Location::parse(own).overlaps(&Location::parse(live)) =>
                {
                    Some(format!("`{label}` writes to {own}, and the live job to {live}"))
                }
                (.., topics) if !topics.is_empty() => {
                    Some(format!("`{label}` writes to the live job's topic {topics}"))
                }
                _ => None,
            }
        })
    }

    /// Where either sink of a pair hides its place, the two may share it.
    fn is_opaque(&self, operator: &Operator) -> bool {
        let hides = |operator: &Operator| {
            let it = &operator.connector;
            let has_topics = it.kafka_sink.as_ref().is_some_and(|sink| !sink.topics.is_empty());
            let prints =
                operator.class.starts_with("org.apache.flink.") && operator.class.contains("Print");
            it.is_sink && it.folder.is_none() && !has_topics && !prints
        };
        let twin_hides = self.live_operators().any(|live| live.id == operator.id && hides(live));
        let is_blind = self.live.is_empty() && operator.connector.is_sink;
        (hides(operator) || twin_hides || is_blind) && !self.is_declared(operator)
    }

    fn is_declared(&self, operator: &Operator) -> bool {
        self.isolated
            .iter()
            .any(|entry| entry == operator.sink_name() || operator.id.is_named(entry))
    }

    fn live_operators(&self) -> impl Iterator<Item = &Operator> {
        self.live.iter().flat_map(|build| &build.operators)
    }
}

/// `state` is whether this machine can read the job's state, and `written` whether it can write
/// where the copy goes.
pub fn copy(state: Result<&Snapshot, &str>, written: Result<(), String>) -> Finding {
    let readable = state.and_then(|snapshot| snapshot.unread().map_or(Ok(()), Err));
    match readable.map_err(str::to_owned).and(written) {
        Ok(()) => {
            Check::SavepointCopy.pass("this machine can write a copy without the sinks' state")
        }
        Err(cause) => Check::SavepointCopy
            .fail(format!("a copy without the sinks' state cannot be written: {cause}"))
            .hint("run flinkup where it can read the job's state, and write to `savepoints.dir`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::samples::operator;

    fn writing(folder: Option<&str>) -> JobGraph {
        let connector =
            Connector { is_sink: true, folder: folder.map(Into::into), ..Default::default() };
        let committer = Operator { inputs: vec![OperatorId::of_uid("out")], ..operator("commit") };
        let operators =
            vec![operator("count"), Operator { connector, ..operator("out") }, committer];
        JobGraph { operators, ..JobGraph::default() }
    }

    #[test]
    fn a_sink_has_to_be_seen_or_declared_to_be_elsewhere() {
        let passes = |new, live, isolated: &[String]| {
            let (new, live) = (&writing(new), writing(live));
            let neighbours = IsolationEvidence { new, live: vec![&live], saved: None, isolated };
            assert_eq!(
                BTreeSet::from_iter(neighbours.sinks()),
                ["out", "commit"].map(OperatorId::of_uid).into()
            );
            !neighbours.for_rehearsal()[0].failed()
        };
        let (live, declared) = (Some("s3://b/out"), &["out".to_owned()][..]);
        assert!(passes(Some("s3://b/out-shadow"), live, &[]));
        assert!(!passes(Some("s3a://b/out/shadow"), live, declared));
        assert!(!passes(None, None, &[]) && !passes(live, None, &[]));
        assert!(passes(None, None, declared));
    }
}
