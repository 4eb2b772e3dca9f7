//! Lists the input files, and detects their format and compression. The files of a Flink sink have
//! no extension, so their format is detected from their first bytes.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{ReadTask, TextFile};
use crate::base::{Problem, Result};
use crate::diff::SharedDiffState;
use crate::diff::report::InputSource;
use crate::runbook::FileFormat;
use crate::storage::{Listed, Location, Storage, StorageError};

pub const BOM: &[u8] = b"\xef\xbb\xbf";
/// This many bytes are enough to decompress the first block of a compressed file.
const COMPRESSED_HEAD: u64 = 256 << 10;
const HEAD: u64 = 4096;
const CONCURRENT_REQUESTS: usize = 16;

pub struct InputFile {
    pub listed: Listed,
    /// `None` if the file is empty.
    pub format: Option<FileFormat>,
    pub compression: FileCompression,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FileCompression {
    Plain,
    Gzip,
    Zstd,
}

pub async fn list(
    address: &str,
    format: Option<FileFormat>,
    storage: &Storage,
) -> Result<Vec<InputFile>> {
    let root = Location::parse(address);
    let files = storage.tree(&root).await.map_err(StorageError::of("read", &root))?;
    let detect = async |listed| InputFile::detect(listed, format, storage).await;
    stream::iter(files).map(detect).buffered(CONCURRENT_REQUESTS).try_collect().await
}

impl InputFile {
    async fn detect(listed: Listed, format: Option<FileFormat>, storage: &Storage) -> Result<Self> {
        let mut input = Self { listed, format: None, compression: FileCompression::Plain };
        if input.listed.bytes == 0 {
            return Ok(input);
        }
        let mut head = input.head(storage, HEAD).await?;
        input.compression = match head[..] {
            [0x1f, 0x8b, ..] => FileCompression::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => FileCompression::Zstd,
            _ => FileCompression::Plain,
        };
        if input.compression != FileCompression::Plain {
            head = input.head(storage, COMPRESSED_HEAD).await?;
        }
        let name = input.listed.file.name().to_lowercase();
        let has = |extensions: &[&str]| name.split('.').skip(1).any(|it| extensions.contains(&it));
        input.format = Some(match head.strip_prefix(BOM).unwrap_or(&head).trim_ascii_start() {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                return Err(input.read_error("it is UTF-16").hint("save it as UTF-8"));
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

    /// Reads the first `bytes` bytes of the file, and returns what can be decompressed from them.
    pub async fn head(&self, storage: &Storage, bytes: u64) -> Result<Vec<u8>> {
        let file = &self.listed.file;
        let compressed =
            storage.read(file, 0..bytes).await.map_err(StorageError::of("read", file))?.bytes;
        let mut head = Vec::new();
        // An error is expected here, because these bytes are only the start of the file. If the
        // file is damaged, that is reported later, when all of it is read.
        let _ = self
            .decompress(io::Cursor::new(compressed))
            .map(|it| it.take(bytes).read_to_end(&mut head));
        Ok(head)
    }

    /// Opens the file. A file in an object store is first downloaded to a temporary file with no
    /// name, which disappears after it has been read.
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
        copy.await.map_err(StorageError::of("read", location))
    }

    pub fn read_tasks(
        &self,
        file: File,
        position: (usize, usize),
        shared: &Arc<SharedDiffState>,
    ) -> Result<Vec<ReadTask>> {
        if self.format == Some(FileFormat::Parquet) {
            #[cfg(feature = "parquet")]
            return super::parquet::read_tasks(self, file, position, shared);
            #[cfg(not(feature = "parquet"))]
            return Err(self.read_error("this flinkup was built without its `parquet` feature"));
        }
        let file = super::text::ProgressReader(file.take(self.listed.bytes), shared.clone());
        let reader = self.decompress(file).map_err(|error| self.read_error(error))?;
        let text = Arc::new(TextFile::open(self, reader, shared)?);
        let task_count =
            shared.budget.threads.min(1 + self.listed.bytes as usize / (shared.budget.block / 4));
        let task = |text: Arc<TextFile>| -> ReadTask {
            Box::new(move |encoder| text.read(position, encoder))
        };
        Ok(std::iter::repeat_n(text, task_count).map(task).collect())
    }

    pub fn source(&self) -> InputSource {
        let Listed { file, bytes, version } = &self.listed;
        InputSource::File {
            path: file.to_string(),
            format: self.format,
            bytes: *bytes,
            version: version.clone(),
        }
    }

    pub fn read_error(&self, cause: impl std::fmt::Display) -> Problem {
        Problem::new(format!("cannot read {}: {cause}", self.listed.file))
    }

    fn decompress(&self, file: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self.compression {
            FileCompression::Plain => Box::new(file),
            FileCompression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(
                BufReader::with_capacity(1 << 16, file),
            )),
            FileCompression::Zstd => Box::new(zstd::Decoder::new(file)?),
        })
    }
}
