//! Reads enough of an operator's keyed state to tell which of its states hold any data.
//!
//! This is needed only for a state that a new build would lose. The work has fixed limits, and a
//! state that is beyond them counts as holding data.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, TryStreamExt, stream};
use memchr::memmem;

use super::format::metadata::{self, Layout, OperatorEntry, Stream};
use super::paths::{METADATA, folder};
use super::read::{READS_AT_ONCE, read_metadata, read_start};
use super::{OperatorId, Snapshot, last_checkpoint};
use crate::storage::{Location, Storage};

const MOST_BYTES: u64 = 4 << 20;
const MOST_TABLES: usize = 256;
/// RocksDB writes a table's properties just before the end of the file, and never compresses them.
const TABLE_END: u64 = 8 << 10;
const CHECKPOINT_TRIES: usize = 10;

pub enum Contents {
    /// The names of the states that have a RocksDB table.
    Filled(BTreeSet<String>),
    /// Only a JVM with the job's serializers can read these.
    Streams(Vec<KeyedStream>),
}

pub struct KeyedStream {
    pub bytes: Vec<u8>,
    /// Where each key group begins.
    pub offsets: Vec<u64>,
    pub is_canonical: bool,
}

/// An operator whose contents cannot be read is left out. If the job has replaced its checkpoint
/// meanwhile, the latest checkpoint is read instead.
pub async fn read_contents(
    storage: &Storage,
    snapshot: &Snapshot,
    operators: &[OperatorId],
) -> BTreeMap<OperatorId, Contents> {
    let mut path = (!operators.is_empty()).then(|| snapshot.path.clone());
    for _ in 0..CHECKPOINT_TRIES {
        let Some(tried) = path else { break };
        if let Ok(contents) = read(storage, &tried, snapshot, operators).await {
            return contents;
        }
        path = last_checkpoint(storage, &tried).await.filter(|latest| *latest != tried);
    }
    BTreeMap::new()
}

async fn read(
    storage: &Storage,
    path: &str,
    snapshot: &Snapshot,
    operators: &[OperatorId],
) -> Result<BTreeMap<OperatorId, Contents>, String> {
    let folder = &folder(path);
    let bytes = read_metadata(storage, &folder.join(METADATA)).await.map_err(|it| it.message)?;
    let metadata = metadata::parse(&bytes).map_err(|error| error.to_string())?;
    let (mut all, mut bytes_left) = (BTreeMap::new(), MOST_BYTES);
    for operator in metadata.operators.iter().filter(|it| operators.contains(&it.id)) {
        let contents = match operator.layout {
            // The changelog backend keeps recent changes apart from the backend's own files.
            _ if operator.has_changelog => None,
            Some(Layout::Rocksdb) if operator.tables.len() <= MOST_TABLES => {
                let saved = snapshot.operators.iter().filter(|saved| saved.id == operator.id);
                let names = saved.flat_map(|saved| &saved.states).map(|state| &*state.name);
                filled_tables(storage, folder, operator, &Vec::from_iter(names)).await?
            }
            Some(Layout::Heap | Layout::Canonical) if operator.bytes <= bytes_left => {
                bytes_left -= operator.bytes;
                Some(streams(storage, folder, operator).await?)
            }
            _ => None,
        };
        all.extend(contents.map(|contents| (operator.id, contents)));
    }
    Ok(all)
}

async fn streams(
    storage: &Storage,
    folder: &Location,
    operator: &OperatorEntry<'_>,
) -> Result<Contents, String> {
    let is_canonical = operator.layout == Some(Layout::Canonical);
    let reads =
        stream::iter(operator.heads.iter().filter(|head| head.is_keyed)).map(async |head| {
            let (_, bytes) = read_start(storage, folder, &head.stream, head.stream.size()).await?;
            let offsets = head.key_group_offsets().collect();
            Ok::<_, String>(KeyedStream { bytes: bytes.into(), offsets, is_canonical })
        });
    Ok(Contents::Streams(reads.buffered(READS_AT_ONCE).try_collect().await?))
}

/// Each state is a column family, and a snapshot has no table for an empty one. Returns `None` if
/// any table does not show which state it belongs to.
async fn filled_tables(
    storage: &Storage,
    folder: &Location,
    operator: &OperatorEntry<'_>,
    names: &[&str],
) -> Result<Option<Contents>, String> {
    let reads = stream::iter(&operator.tables).map(async |table| {
        let length = table.size().min(TABLE_END);
        let (_, end) = read_start(storage, folder, &last_bytes(table, length), length).await?;
        Ok::<_, String>(names.iter().find(|name| is_table_of(&end, name)).map(|it| it.to_string()))
    });
    let owners: Vec<_> = reads.buffered(READS_AT_ONCE).try_collect().await?;
    Ok(owners.into_iter().collect::<Option<_>>().map(Contents::Filled))
}

fn last_bytes<'a>(stream: &Stream<'a>, length: u64) -> Stream<'a> {
    match stream.clone() {
        Stream::Inline(bytes) => Stream::Inline(&bytes[bytes.len() - length as usize..]),
        Stream::File { path, is_relative, start, size } => {
            Stream::File { path, is_relative, start: start + size - length, size: length }
        }
    }
}

/// The property `rocksdb.column.family.name` shares all but its last word with the property before
/// it. So RocksDB writes only that word, after its length and the length of the value.
fn is_table_of(end: &[u8], state: &str) -> bool {
    let entry = [&[4, state.len() as u8][..], b"name", state.as_bytes()].concat();
    state.len() < 128 && memmem::find(end, &entry).is_some()
}
