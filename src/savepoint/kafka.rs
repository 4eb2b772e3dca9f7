//! Finding Kafka's offsets and transactions in a snapshot's streams.

use std::io::Read;

use futures_util::{StreamExt, stream};

use super::SavedOperator;
use super::format::kafka::KafkaState;
use super::format::metadata::{Elements, Operator};
use super::read::{LARGEST_HEAD, READS_AT_ONCE, read_start};
use crate::storage::{Location, Storage};

/// With snapshot compression, this stands once in a stream, and each element begins a frame.
const SNAPPY: &[u8] = b"\xff\x06\0\0sNaPpY";

pub async fn add(
    storage: &Storage,
    folder: &Location,
    listed: &[Operator<'_>],
    operators: &mut [SavedOperator],
) {
    let streams = (listed.iter().enumerate())
        .flat_map(|(index, operator)| operator.connectors.iter().map(move |own| (index, own)))
        // Kafka's state is a few dozen bytes a partition. A large one is another connector's.
        .filter(|(_, elements)| elements.stream.size() <= LARGEST_HEAD);
    let mut reads = stream::iter(streams)
        .map(async |(index, elements)| {
            let stream = &elements.stream;
            (index, elements, read_start(storage, folder, stream, stream.size()).await)
        })
        .buffered(READS_AT_ONCE);
    while let Some((index, elements, read)) = reads.next().await {
        let operator = &mut operators[index];
        match read {
            Ok((_, bytes)) => decode(elements, &bytes, operator.kafka.get_or_insert_default()),
            Err(cause) => drop(operator.unread.get_or_insert(cause)),
        }
    }
    for operator in operators {
        operator.kafka = operator.kafka.take().and_then(KafkaState::tidied);
    }
}

fn decode(elements: &Elements, bytes: &[u8], state: &mut KafkaState) {
    let mut starts = elements.starts.clone();
    starts.sort_by_key(|(_, start)| *start);
    let ends = starts.iter().skip(1).map(|(_, start)| *start as usize).chain([bytes.len()]);
    let is_compressed = memchr::memmem::find(bytes, SNAPPY).is_some();
    for (&(list, start), end) in starts.iter().zip(ends) {
        let mut element = bytes.get(start as usize..end).unwrap_or_default();
        let mut plain = Vec::new();
        if is_compressed {
            let frames = snap::read::FrameDecoder::new(SNAPPY.chain(element));
            // What is missing after an error shows when the element is decoded.
            let _ = frames.take(LARGEST_HEAD).read_to_end(&mut plain);
            element = &plain;
        }
        // An error means that it is another connector's.
        let _ = state.add(list, element);
    }
}
