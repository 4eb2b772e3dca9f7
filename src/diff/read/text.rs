//! CSV and JSON Lines, in blocks that end with a record. One thread at a time cuts a block off, and
//! then reads it while the next one cuts.

use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use super::Input;
use super::csv::{Dialect, Table};
use super::files::BOM;
use crate::base::{Problem, Result, words};
use crate::diff::Shared;
use crate::diff::intake::{Intake, LARGEST_RECORD};
use crate::runbook::FileFormat;

pub struct TextFile {
    name: String,
    /// `None` for JSON Lines.
    table: Option<Table>,
    cutter: Mutex<Cutter>,
}

struct Cutter {
    reader: Box<dyn Read + Send>,
    /// Read, and not handed out yet.
    rest: Vec<u8>,
    /// Of its first byte.
    line: u64,
}

/// Tells the progress how much has been read.
pub struct Counted<R>(pub R, pub Arc<Shared>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|bytes| self.1.advance(*bytes as u64))
    }
}

impl TextFile {
    pub fn open(input: &Input, mut reader: Box<dyn Read + Send>, shared: &Shared) -> Result<Self> {
        let (mut rest, mut line, mut table) = (Vec::new(), 1, None);
        reader
            .by_ref()
            .take(Dialect::HEAD)
            .read_to_end(&mut rest)
            .map_err(|error| input.refuse(error))?;
        let mut skipped = if rest.starts_with(BOM) { BOM.len() } else { 0 };
        if input.format == Some(FileFormat::Csv) {
            let dialect = Dialect::of(&rest, &shared.rules).map_err(|cause| input.refuse(cause))?;
            skipped = dialect.start;
            line += lines(&rest[..skipped]);
            table = Some(Table::new(dialect, input, shared)?);
        }
        rest.drain(..skipped);
        Ok(Self {
            name: input.listed.file.to_string(),
            table,
            cutter: Cutter { reader, rest, line }.into(),
        })
    }

    /// Reads blocks until the file has no more.
    pub fn read(&self, (side, input): (usize, usize), intake: &mut Intake) -> Result<()> {
        let mut block = Vec::new();
        while let Some(line) = self.cut(&mut block, intake.shared)? {
            let is_valid = str::from_utf8(&block).is_ok();
            match &self.table {
                Some(table) => table.read(&block, is_valid, (side, input, line), intake)?,
                None => {
                    let mut start = 0;
                    for (line, end) in (line..).zip(memchr::memchr_iter(b'\n', &block)) {
                        let text = block[start..end].trim_ascii();
                        start = end + 1;
                        if !text.is_empty() {
                            intake.record((side, input, line), |intake| {
                                check_text(text, is_valid).and_then(|()| intake.object(text))
                            })?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Fills `block` with whole records, each with its line end. Returns its first line's number.
    fn cut(&self, block: &mut Vec<u8>, shared: &Shared) -> Result<Option<u64>> {
        shared.go_on()?;
        let Cutter { reader, rest, line } = &mut *self.cutter.lock().expect("no thread panics");
        let refuse =
            |cause| Problem::new(format!("cannot read {} from line {line} on: {cause}", self.name));
        block.clear();
        block.append(rest);
        let end = loop {
            let wanted = shared.budget.block.max(block.len());
            block.reserve(wanted + 1);
            let got = reader
                .take(wanted as u64)
                .read_to_end(block)
                .map_err(|it| refuse(it.to_string()))?;
            if got == 0 && block.last().is_some_and(|last| *last != b'\n') {
                block.push(b'\n');
            }
            let end = match &self.table {
                Some(table) => table.dialect.last_end(block),
                None => memchr::memrchr(b'\n', block).map(|at| at + 1),
            };
            match end {
                Some(end) => break end,
                None if block.is_empty() => return Ok(None),
                None if got == 0 => return Err(refuse("a quote is never closed".into())),
                None if block.len() > LARGEST_RECORD => {
                    let limit = words::size(LARGEST_RECORD as u64);
                    return Err(refuse(format!(
                        "a record is over the limit of {limit}, or a quote is never closed"
                    )));
                }
                None => {}
            }
        };
        rest.extend(block.drain(end..));
        Ok(Some(std::mem::replace(line, *line + lines(block))))
    }
}

pub fn check_text(bytes: &[u8], is_known_valid: bool) -> Result<(), String> {
    if is_known_valid || str::from_utf8(bytes).is_ok() {
        Ok(())
    } else {
        Err("it is not UTF-8".into())
    }
}

pub fn lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
