//! The inputs: finding them, and cutting them into pieces that any thread can read.

mod csv;
mod files;
#[cfg(feature = "parquet")]
mod parquet;
mod text;
mod topic;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::mpsc::Sender;

pub use self::csv::Dialect;
pub use self::files::{Input, Packing};
use self::text::TextFile;
use self::topic::Topic;
use super::Shared;
use super::intake::Intake;
use super::report::Source;
use crate::base::{Result, Variables};
use crate::runbook::{Brokers, FileFormat};
use crate::storage::Storage;

/// Some records, to be read on a worker's thread.
pub type Piece = Box<dyn FnOnce(&mut Intake) -> Result<()> + Send>;

/// What it takes to get at the inputs.
pub struct Access<'a> {
    pub storage: &'a Storage,
    pub variables: &'a Rc<Variables>,
    /// The runbook's.
    pub brokers: Option<Brokers>,
    /// Or those of the command line.
    pub kafka_properties: BTreeMap<String, String>,
}

pub enum Side {
    Files(Vec<Input>),
    Topic(Topic),
}

impl Side {
    /// Fixes what will be read, so that an output which still grows has an end.
    pub async fn open(
        place: &str,
        format: Option<FileFormat>,
        access: &Access<'_>,
    ) -> Result<Self> {
        match place.strip_prefix("kafka://") {
            Some(rest) => Topic::open(rest, access).await.map(Self::Topic),
            None => files::list(place, format, access.storage).await.map(Self::Files),
        }
    }

    pub fn has(&self, format: FileFormat) -> bool {
        match self {
            Self::Files(files) => files.iter().any(|file| file.format == Some(format)),
            Self::Topic(_) => format == FileFormat::Jsonl,
        }
    }

    /// By number, as a `Place` counts them.
    pub fn sources(&self) -> Vec<Source> {
        match self {
            Self::Files(files) => files.iter().map(Input::source).collect(),
            Self::Topic(topic) => topic.sources(),
        }
    }

    pub async fn feed(
        &self,
        side: usize,
        shared: &Arc<Shared>,
        storage: &Storage,
        pieces: Sender<Piece>,
    ) -> Result<()> {
        let files = match self {
            Self::Topic(topic) => return topic.feed(side, pieces).await,
            Self::Files(files) => files,
        };
        for (number, input) in files.iter().enumerate().filter(|(_, input)| input.format.is_some())
        {
            for piece in input.pieces(input.open(storage).await?, (side, number), shared)? {
                // The workers have stopped, and will say why.
                let Ok(()) = pieces.send(piece).await else { return Ok(()) };
                // Lets the other side in, so that two compressed files are unpacked at once.
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }
}
