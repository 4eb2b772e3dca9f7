//! Files, and what is in them. A sink's have no extension, so their first bytes decide.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Piece, TextFile};
use crate::base::{Problem, Result};
use crate::diff::Shared;
use crate::diff::report::Source;
use crate::runbook::FileFormat;
use crate::storage::{Error, Listed, Location, Storage};

pub const BOM: &[u8] = b"\xef\xbb\xbf";
/// Enough to unpack a first block.
const PACKED_HEAD: u64 = 256 << 10;
const HEAD: u64 = 4096;
const LOOKS_AT_ONCE: usize = 16;

pub struct Input {
    pub listed: Listed,
    /// `None` if it is empty.
    pub format: Option<FileFormat>,
    pub packing: Packing,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    Plain,
    Gzip,
    Zstd,
}

pub async fn list(
    place: &str,
    format: Option<FileFormat>,
    storage: &Storage,
) -> Result<Vec<Input>> {
    let root = Location::parse(place);
    let files = storage.tree(&root).await.map_err(Error::of("read", &root))?;
    let look = async |listed| Input::look(listed, format, storage).await;
    stream::iter(files).map(look).buffered(LOOKS_AT_ONCE).try_collect().await
}

impl Input {
    async fn look(listed: Listed, format: Option<FileFormat>, storage: &Storage) -> Result<Self> {
        let mut input = Self { listed, format: None, packing: Packing::Plain };
        if input.listed.bytes == 0 {
            return Ok(input);
        }
        let mut head = input.head(storage, HEAD).await?;
        input.packing = match head[..] {
            [0x1f, 0x8b, ..] => Packing::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Packing::Zstd,
            _ => Packing::Plain,
        };
        if input.packing != Packing::Plain {
            head = input.head(storage, PACKED_HEAD).await?;
        }
        let name = input.listed.file.name().to_lowercase();
        let has = |extensions: &[&str]| name.split('.').skip(1).any(|it| extensions.contains(&it));
        input.format = Some(match head.strip_prefix(BOM).unwrap_or(&head).trim_ascii_start() {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                return Err(input.refuse("it is UTF-16").hint("save it as UTF-8"));
            }
            [b'P', b'A', b'R', b'1', ..] if format.is_none() => FileFormat::Parquet,
            _ if let Some(format) = format => format,
            _ if has(&["csv", "tsv"]) => FileFormat::Csv,
            _ if has(&["jsonl", "json", "ndjson"]) => FileFormat::Jsonl,
            _ if has(&["parquet"]) => FileFormat::Parquet,
            [b'{', ..] | [] => FileFormat::Jsonl,
            _ => FileFormat::Csv,
        });
        Ok(input)
    }

    /// What can be unpacked from its first bytes.
    pub async fn head(&self, storage: &Storage, bytes: u64) -> Result<Vec<u8>> {
        let file = &self.listed.file;
        let packed = storage.read(file, 0..bytes).await.map_err(Error::of("read", file))?.bytes;
        let mut head = Vec::new();
        // They end too soon, of course. A file that is damaged shows when it is read.
        let _ =
            self.unpack(io::Cursor::new(packed)).map(|it| it.take(bytes).read_to_end(&mut head));
        Ok(head)
    }

    /// A copy of one in an object store has no name, and is gone once it has been read.
    pub async fn open(&self, storage: &Storage) -> Result<File> {
        let location = &self.listed.file;
        if let Some(path) = location.on_disk() {
            return File::open(&path).map_err(Problem::io("read", &path));
        }
        let copy = async {
            let mut file = tempfile::tempfile()?;
            storage.download(location, &mut file, u64::MAX).await?;
            file.rewind()?;
            Ok(file)
        };
        copy.await.map_err(Error::of("read", location))
    }

    pub fn pieces(
        &self,
        file: File,
        place: (usize, usize),
        shared: &Arc<Shared>,
    ) -> Result<Vec<Piece>> {
        if self.format == Some(FileFormat::Parquet) {
            #[cfg(feature = "parquet")]
            return super::parquet::pieces(self, file, place, shared);
            #[cfg(not(feature = "parquet"))]
            return Err(self.refuse("this flinkup was built without its `parquet` feature"));
        }
        let file = super::text::Counted(file.take(self.listed.bytes), shared.clone());
        let reader = self.unpack(file).map_err(|error| self.refuse(error))?;
        let text = Arc::new(TextFile::open(self, reader, shared)?);
        let helpers =
            shared.budget.threads.min(1 + self.listed.bytes as usize / (shared.budget.block / 4));
        let piece =
            |text: Arc<TextFile>| -> Piece { Box::new(move |intake| text.read(place, intake)) };
        Ok(std::iter::repeat_n(text, helpers).map(piece).collect())
    }

    pub fn source(&self) -> Source {
        let Listed { file, bytes, version } = &self.listed;
        Source::File {
            path: file.to_string(),
            format: self.format,
            bytes: *bytes,
            version: version.clone(),
        }
    }

    pub fn refuse(&self, cause: impl std::fmt::Display) -> Problem {
        Problem::new(format!("cannot read {}: {cause}", self.listed.file))
    }

    fn unpack(&self, file: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self.packing {
            Packing::Plain => Box::new(file),
            Packing::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(
                BufReader::with_capacity(1 << 16, file),
            )),
            Packing::Zstd => Box::new(zstd::Decoder::new(file)?),
        })
    }
}
