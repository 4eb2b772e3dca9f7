//! A broker sends aborted records too, with a list by which the reader leaves them out.

use std::cmp::Reverse;
use std::collections::HashSet;

use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::records::RecordBatchDecoder;

use super::connection::text;
use super::{Batch, Message, Result};

pub fn committed(data: PartitionData, from: i64) -> Result<Batch> {
    let mut aborts = data.aborted_transactions.unwrap_or_default();
    aborts.sort_by_key(|abort| Reverse(abort.first_offset));
    let (mut bytes, mut aborting) = (data.records.unwrap_or_default(), HashSet::new());
    let mut batch = Batch { messages: Vec::new(), next: from };
    while let Some((length, end)) = frame(&bytes) {
        for record in RecordBatchDecoder::decode(&mut bytes.split_to(length)).map_err(text)?.records
        {
            while let Some(abort) = aborts.pop_if(|abort| abort.first_offset <= record.offset) {
                aborting.insert(abort.producer_id.0);
            }
            if record.control {
                aborting.remove(&record.producer_id);
            } else if record.offset >= from
                && !(record.transactional && aborting.contains(&record.producer_id))
            {
                let (offset, key, value) = (record.offset, record.key, record.value);
                batch.messages.push(Message { offset, key, value });
            }
        }
        batch.next = batch.next.max(end);
    }
    Ok(batch)
}

/// The first batch's length, if it is whole, and the offset after it. Compaction can have removed
/// its last records, or all of them.
fn frame(bytes: &[u8]) -> Option<(usize, i64)> {
    let int = |at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
    let (first, length, last) = (i64::from_be_bytes(*bytes.first_chunk()?), int(8)?, int(23)?);
    let length = 12 + length as usize;
    (length <= bytes.len()).then_some((length, first.saturating_add(i64::from(last) + 1)))
}
