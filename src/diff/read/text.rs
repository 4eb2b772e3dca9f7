//! Reads CSV and JSON Lines in blocks of complete records. Only one thread at a time takes a block
//! from a file. That thread then parses its block while another thread takes the next block.

use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use super::InputFile;
use super::csv::{CsvDialect, CsvTable};
use super::files::BOM;
use crate::base::{Problem, Result, words};
use crate::diff::SharedDiffState;
use crate::diff::encoder::{MAX_RECORD_BYTES, RecordEncoder};
use crate::runbook::FileFormat;

pub struct TextFile {
    name: String,
    /// `None` for JSON Lines.
    table: Option<CsvTable>,
    splitter: Mutex<BlockSplitter>,
}

struct BlockSplitter {
    reader: Box<dyn Read + Send>,
    /// The bytes that have been read from the file but are not part of a block yet.
    rest: Vec<u8>,
    /// The line number of the first byte of `rest`.
    line: u64,
}

/// A reader that adds the number of bytes that it has read to the progress.
pub struct ProgressReader<R>(pub R, pub Arc<SharedDiffState>);

impl<R: Read> Read for ProgressReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|bytes| self.1.advance(*bytes as u64))
    }
}

impl TextFile {
    pub fn open(
        input: &InputFile,
        mut reader: Box<dyn Read + Send>,
        shared: &SharedDiffState,
    ) -> Result<Self> {
        let (mut rest, mut line, mut table) = (Vec::new(), 1, None);
        reader
            .by_ref()
            .take(CsvDialect::HEAD)
            .read_to_end(&mut rest)
            .map_err(|error| input.read_error(error))?;
        let mut skipped = if rest.starts_with(BOM) { BOM.len() } else { 0 };
        if input.format == Some(FileFormat::Csv) {
            let dialect =
                CsvDialect::of(&rest, &shared.rules).map_err(|cause| input.read_error(cause))?;
            skipped = dialect.start;
            line += count_lines(&rest[..skipped]);
            table = Some(CsvTable::new(dialect, input, shared)?);
        }
        rest.drain(..skipped);
        Ok(Self {
            name: input.listed.file.to_string(),
            table,
            splitter: BlockSplitter { reader, rest, line }.into(),
        })
    }

    /// Reads blocks until the end of the file.
    pub fn read(&self, (side, input): (usize, usize), encoder: &mut RecordEncoder) -> Result<()> {
        let mut block = Vec::new();
        while let Some(line) = self.next_block(&mut block, encoder.shared)? {
            let is_valid = str::from_utf8(&block).is_ok();
            match &self.table {
                Some(table) => table.read(&block, is_valid, (side, input, line), encoder)?,
                None => {
                    let mut start = 0;
                    for (line, end) in (line..).zip(memchr::memchr_iter(b'\n', &block)) {
                        let text = block[start..end].trim_ascii();
                        start = end + 1;
                        if !text.is_empty() {
                            encoder.add_record((side, input, line), |encoder| {
                                check_utf8(text, is_valid).and_then(|()| encoder.add_object(text))
                            })?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Fills `block` with complete records, each with its line ending. Returns the number of the
    /// block's first line, or `None` at the end of the file.
    fn next_block(&self, block: &mut Vec<u8>, shared: &SharedDiffState) -> Result<Option<u64>> {
        shared.check_not_stopped()?;
        let BlockSplitter { reader, rest, line } =
            &mut *self.splitter.lock().expect("no thread panics");
        let read_error = |cause| {
            Problem::new(format!("cannot read {} from line {line} onwards: {cause}", self.name))
        };
        block.clear();
        block.append(rest);
        let end = loop {
            let wanted = shared.budget.block.max(block.len());
            block.reserve(wanted + 1);
            let bytes_read = reader
                .take(wanted as u64)
                .read_to_end(block)
                .map_err(|it| read_error(it.to_string()))?;
            if bytes_read == 0 && block.last().is_some_and(|last| *last != b'\n') {
                block.push(b'\n');
            }
            let end = match &self.table {
                Some(table) => table.dialect.last_end(block),
                None => memchr::memrchr(b'\n', block).map(|at| at + 1),
            };
            match end {
                Some(end) => break end,
                None if block.is_empty() => return Ok(None),
                None if bytes_read == 0 => {
                    return Err(read_error("a quote is never closed".into()));
                }
                None if block.len() > MAX_RECORD_BYTES => {
                    let limit = words::size(MAX_RECORD_BYTES as u64);
                    return Err(read_error(format!(
                        "a record is over the limit of {limit}, or a quote is never closed"
                    )));
                }
                None => {}
            }
        };
        rest.extend(block.drain(end..));
        Ok(Some(std::mem::replace(line, *line + count_lines(block))))
    }
}

pub fn check_utf8(bytes: &[u8], is_known_valid: bool) -> Result<(), String> {
    if is_known_valid || str::from_utf8(bytes).is_ok() {
        Ok(())
    } else {
        Err("it is not UTF-8".into())
    }
}

pub fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
