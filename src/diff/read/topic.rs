//! A Kafka topic with JSON values, read committed: `kafka://host:9092/topic?from=0:100&until=0:900`.

use std::ops::Range;
use std::path::Path;

use tokio::sync::mpsc::Sender;

use super::text::check_text;
use super::{Access, Piece};
use crate::base::{Problem, Result};
use crate::diff::intake::Intake;
use crate::diff::report::Source;
use crate::kafka::{self, Broker, Message, Partition};
use crate::runbook::Brokers;

pub struct Topic {
    broker: Box<dyn Broker>,
    ranges: Vec<(Partition, Range<i64>)>,
}

impl Topic {
    pub async fn open(address: &str, access: &Access<'_>) -> Result<Self> {
        let (address, query) = address.split_once('?').unwrap_or((address, ""));
        let (servers, topic) = address.split_once('/').unwrap_or((address, ""));
        let brokers = match (servers, &access.brokers) {
            _ if topic.is_empty() => {
                return Err(Problem::new("a topic is written as kafka://host:port/topic"));
            }
            ("", Some(brokers)) => brokers.clone(),
            (_, Some(brokers)) => brokers.clone().at(servers)?,
            _ => Brokers::new(
                servers,
                access.kafka_properties.clone(),
                Path::new(""),
                access.variables,
            )?,
        };
        let refuse = |cause| Problem::new(format!("cannot read the topic `{topic}`: {cause}"));
        let broker = kafka::connect(brokers, access.variables).map_err(refuse)?;
        let found = broker.topics(&[topic.to_owned()].into()).await.map_err(&refuse)?;
        if let Some((_, fault)) = found.faults().next() {
            return Err(refuse(fault));
        }
        let extents = found.extents;
        let mut ranges: Vec<_> =
            extents.iter().map(|(key, it)| (key.clone(), it.start..it.stable)).collect();
        for (bound, list) in url::form_urlencoded::parse(query.as_bytes()) {
            for entry in list.split(',') {
                let parsed = entry
                    .split_once(':')
                    .and_then(|(a, b)| a.parse::<i32>().ok().zip(b.parse().ok()));
                let (Some((number, offset)), "from" | "until") = (parsed, &*bound) else {
                    return Err(refuse(
                        "bounds are written as ?from=0:100,1:120&until=0:900".into(),
                    ));
                };
                let found = ranges.iter_mut().find(|(partition, _)| partition.number == number);
                let (partition, range) =
                    found.ok_or_else(|| refuse(format!("it has no partition {number}")))?;
                let kafka::Extent { start, stable, .. } = extents[partition];
                if !(start..=stable).contains(&offset) {
                    return Err(refuse(format!(
                        "{partition} has offsets {start} to {stable}, and not {offset}"
                    )));
                }
                *if bound == "from" { &mut range.start } else { &mut range.end } = offset;
            }
        }
        Ok(Self { broker, ranges })
    }

    pub fn sources(&self) -> Vec<Source> {
        let source =
            |(Partition { topic, number }, range): &(Partition, Range<i64>)| Source::Partition {
                topic: topic.clone(),
                partition: *number,
                from: range.start,
                until: range.end,
            };
        self.ranges.iter().map(source).collect()
    }

    pub async fn feed(&self, side: usize, pieces: Sender<Piece>) -> Result<()> {
        for (number, (partition, range)) in self.ranges.iter().enumerate() {
            let mut offset = range.start;
            while offset < range.end {
                let refuse = |cause| Problem::new(format!("cannot read {partition}: {cause}"));
                let mut batch = self.broker.fetch(partition, offset).await.map_err(refuse)?;
                if batch.next <= offset {
                    return Err(refuse(format!("the broker has nothing at offset {offset}")));
                }
                batch.messages.retain(|message| message.offset < range.end);
                let passed = (batch.next.min(range.end) - offset) as u64;
                offset = batch.next;
                let piece: Piece = Box::new(move |intake| {
                    intake.shared.advance(passed);
                    batch
                        .messages
                        .iter()
                        .try_for_each(|message| read(message, (side, number), intake))
                });
                let Ok(()) = pieces.send(piece).await else { return Ok(()) };
            }
        }
        Ok(())
    }
}

/// A tombstone has no value, so its key fields come from the message's own key.
fn read(
    Message { offset, key, value }: &Message,
    (side, number): (usize, usize),
    intake: &mut Intake,
) -> Result<()> {
    let by_offset = intake.shared.rules.asked.last_by_offset;
    let version = by_offset.then_some((number as i128) << 64 | i128::from(*offset));
    intake.versioned((side, number, *offset as u64), version, value.is_none(), |intake| {
        let text = value.as_ref().or(key.as_ref().filter(|_| by_offset));
        let text =
            text.ok_or("it is a tombstone, which needs `--last-by-offset` and a JSON key")?;
        check_text(text, false).and_then(|()| intake.object(text))
    })
}
