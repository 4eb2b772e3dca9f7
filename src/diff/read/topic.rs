//! Reads a Kafka topic that has JSON values, with the isolation level `read_committed`. An address
//! looks like `kafka://host:9092/topic?from=0:100&until=0:900`.

use std::ops::Range;
use std::path::Path;

use tokio::sync::mpsc::Sender;

use super::text::check_utf8;
use super::{InputAccess, ReadTask};
use crate::base::{Problem, Result};
use crate::diff::encoder::RecordEncoder;
use crate::diff::report::InputSource;
use crate::kafka::{self, Broker, Message, Partition};
use crate::runbook::Brokers;

pub struct Topic {
    broker: Box<dyn Broker>,
    ranges: Vec<(Partition, Range<i64>)>,
}

impl Topic {
    pub async fn open(address: &str, access: &InputAccess<'_>) -> Result<Self> {
        let (address, query) = address.split_once('?').unwrap_or((address, ""));
        let (servers, topic) = address.split_once('/').unwrap_or((address, ""));
        let brokers = match (servers, &access.brokers) {
            _ if topic.is_empty() => {
                return Err(Problem::new("a topic must be written as kafka://host:port/topic"));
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
        let read_error = |cause| Problem::new(format!("cannot read the topic `{topic}`: {cause}"));
        let broker = kafka::connect(brokers, access.variables).map_err(read_error)?;
        let found = broker.topics(&[topic.to_owned()].into()).await.map_err(&read_error)?;
        if let Some((_, fault)) = found.faults().next() {
            return Err(read_error(fault));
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
                    return Err(read_error(
                        "offsets must be written like ?from=0:100,1:120&until=0:900".into(),
                    ));
                };
                let found = ranges.iter_mut().find(|(partition, _)| partition.number == number);
                let (partition, range) =
                    found.ok_or_else(|| read_error(format!("it has no partition {number}")))?;
                let kafka::Extent { start, stable, .. } = extents[partition];
                if !(start..=stable).contains(&offset) {
                    return Err(read_error(format!(
                        "{partition} has offsets {start} to {stable}, so {offset} is out of range"
                    )));
                }
                *if bound == "from" { &mut range.start } else { &mut range.end } = offset;
            }
        }
        Ok(Self { broker, ranges })
    }

    pub fn sources(&self) -> Vec<InputSource> {
        let source = |(Partition { topic, number }, range): &(Partition, Range<i64>)| {
            InputSource::Partition {
                topic: topic.clone(),
                partition: *number,
                from: range.start,
                until: range.end,
            }
        };
        self.ranges.iter().map(source).collect()
    }

    pub async fn send_tasks(&self, side: usize, tasks: Sender<ReadTask>) -> Result<()> {
        for (number, (partition, range)) in self.ranges.iter().enumerate() {
            let mut offset = range.start;
            while offset < range.end {
                let read_error = |cause| Problem::new(format!("cannot read {partition}: {cause}"));
                let mut batch = self.broker.fetch(partition, offset).await.map_err(read_error)?;
                if batch.next <= offset {
                    return Err(read_error(format!(
                        "the broker returned no records at offset {offset}"
                    )));
                }
                batch.messages.retain(|message| message.offset < range.end);
                let offsets_read = (batch.next.min(range.end) - offset) as u64;
                offset = batch.next;
                let task: ReadTask = Box::new(move |encoder| {
                    encoder.shared.advance(offsets_read);
                    batch
                        .messages
                        .iter()
                        .try_for_each(|message| read(message, (side, number), encoder))
                });
                let Ok(()) = tasks.send(task).await else { return Ok(()) };
            }
        }
        Ok(())
    }
}

/// Reads one message. A tombstone has no value, so its key fields are read from the Kafka key.
fn read(
    Message { offset, key, value }: &Message,
    (side, number): (usize, usize),
    encoder: &mut RecordEncoder,
) -> Result<()> {
    let by_offset = encoder.shared.rules.options.last_by_offset;
    let version = by_offset.then_some((number as i128) << 64 | i128::from(*offset));
    encoder.add_versioned_record(
        (side, number, *offset as u64),
        version,
        value.is_none(),
        |encoder| {
            let text = value.as_ref().or(key.as_ref().filter(|_| by_offset));
            let text =
                text.ok_or("it is a tombstone, which needs `--last-by-offset` and a JSON key")?;
            check_utf8(text, false).and_then(|()| encoder.add_object(text))
        },
    )
}
