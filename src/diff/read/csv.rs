//! Reads CSV. A quote is special only at the start of a cell, so `5" pipe` is plain text.
//!
//! No CSV library is used, for two reasons. The end of a block's last record has to be found
//! without parsing the block, and a quote that is never closed has to be an error.

use std::ops::Range;

use super::InputFile;
use super::files::BOM;
use super::text::{check_utf8, count_lines};
use crate::base::{Result, words};
use crate::diff::SharedDiffState;
use crate::diff::encoder::{RecordEncoder, RecordPosition};
use crate::diff::fields::Column;
use crate::diff::rules::Rules;
use crate::diff::value::NULL;

const DELIMITERS: [u8; 4] = [b'|', b'\t', b';', b','];

pub struct CsvDialect {
    pub delimiter: u8,
    pub names: Vec<String>,
    /// The byte offset of the first record.
    pub start: usize,
}

pub struct CsvTable {
    pub dialect: CsvDialect,
    columns: Vec<Column>,
}

/// The cells of one record. Each cell has its byte range, without the outer quotes, and a flag that
/// says whether it was quoted.
#[derive(Default)]
struct CsvRow {
    cells: Vec<(Range<usize>, bool)>,
    has_text_after_quote: bool,
}

impl CsvDialect {
    /// The header must be within this many bytes of the start of the file.
    pub const HEAD: u64 = 256 << 10;

    /// Detects the dialect. It chooses the delimiter that splits the first line into the most
    /// cells.
    pub fn of(head: &[u8], rules: &Rules) -> Result<Self, String> {
        let mut start = if head.starts_with(BOM) { BOM.len() } else { 0 };
        let mut delimiters = &DELIMITERS[..];
        // Excel names the delimiter in a first line such as `sep=;`.
        if let [b's', b'e', b'p', b'=', _, b'\r' | b'\n', ..] = head[start..] {
            (delimiters, start) = (&head[start + 4..][..1], start + 5);
        }
        let text = [head, b"\n"].concat();
        let first_row = |&delimiter: &u8| {
            let (mut row, mut at) = (CsvRow::default(), start);
            loop {
                let end = row.split(&text, at, delimiter)?;
                if !row.is_blank(&text) || end == text.len() {
                    return Some((row, at..end, delimiter));
                }
                at = end;
            }
        };
        let widest = delimiters
            .iter()
            .filter_map(first_row)
            .max_by_key(|it| (!it.0.has_text_after_quote, it.0.cells.len()));
        let (row, line, delimiter) = widest.ok_or("a quote in its first line is never closed")?;
        if row.is_blank(&text) {
            return Ok(Self { delimiter, names: Vec::new(), start: head.len() });
        }
        if text[line.clone()].trim_ascii_end().contains(&b'\r') && count_lines(head) == 0 {
            return Err("its lines end in a bare CR: save it with LF or CRLF".into());
        }
        let name = |(at, _): &(Range<usize>, _)| {
            String::from_utf8_lossy(&text[at.clone()]).replace("\"\"", "\"").trim().to_owned()
        };
        let (names, given): (Vec<_>, _) =
            (row.cells.iter().map(name).collect(), &rules.options.columns);
        let is_given = names.len() == given.len()
            && names.iter().zip(given).all(|(a, b)| a.eq_ignore_ascii_case(b));
        Ok(match given.is_empty() || is_given {
            true => Self { delimiter, names, start: line.end.min(head.len()) },
            false => Self { delimiter, names: given.clone(), start: line.start },
        })
    }

    /// Returns the end of the last complete record. It only looks at quotes and line endings.
    pub fn last_end(&self, block: &[u8]) -> Option<usize> {
        let (mut end, mut outside) = (None, 0);
        loop {
            let opens = |at: &usize| *at == 0 || [self.delimiter, b'\n'].contains(&block[at - 1]);
            let open =
                memchr::memchr_iter(b'"', &block[outside..]).map(|at| outside + at).find(opens);
            let plain = &block[outside..open.unwrap_or(block.len())];
            end = memchr::memrchr(b'\n', plain).map(|at| outside + at + 1).or(end);
            match open.and_then(|open| closing_quote(block, open)) {
                Some(close) => outside = close + 1,
                None => return end,
            }
        }
    }
}

impl CsvTable {
    pub fn new(dialect: CsvDialect, input: &InputFile, shared: &SharedDiffState) -> Result<Self> {
        let columns = shared.columns(&dialect.names, input).map_err(|problem| {
            problem.hint("if the file has no header, name its columns with `--columns`")
        })?;
        Ok(Self { dialect, columns })
    }

    pub fn read(
        &self,
        block: &[u8],
        is_valid: bool,
        mut position: RecordPosition,
        encoder: &mut RecordEncoder,
    ) -> Result<()> {
        let (mut row, mut start) = (CsvRow::default(), 0);
        let null = encoder.shared.rules.options.null.as_ref().map(String::as_bytes);
        while let Some(end) = row.split(block, start, self.dialect.delimiter) {
            let (text, has_quotes) =
                (&block[start..end], row.cells.iter().any(|(_, is_quoted)| *is_quoted));
            if !row.is_blank(block) {
                encoder.add_record(position, |encoder| {
                    check_utf8(text, is_valid).and_then(|()| self.check(&row))?;
                    for (column, (at, is_quoted)) in self.columns.iter().zip(&row.cells) {
                        let cell = &block[at.clone()];
                        encoder.add_cell(column, |out| {
                            if Some(cell) == null {
                                out.push(NULL);
                            } else if *is_quoted && memchr::memchr2(b'"', b'\r', cell).is_some() {
                                column.inference.put_lines(
                                    out,
                                    &String::from_utf8_lossy(cell).replace("\"\"", "\""),
                                );
                            } else {
                                column.inference.put_text(out, cell);
                            }
                            Ok(())
                        })?;
                    }
                    Ok(())
                })?;
            }
            position.2 += if has_quotes { count_lines(text) } else { 1 };
            start = end;
        }
        Ok(())
    }

    fn check(&self, row: &CsvRow) -> Result<(), String> {
        if row.has_text_after_quote {
            return Err("text follows a closing quote".into());
        }
        if row.cells.len() != self.columns.len() {
            let cells = words::count(row.cells.len() as u64, "cell");
            return Err(format!(
                "the record has {cells}, but the file has {}",
                words::count(self.columns.len() as u64, "column")
            ));
        }
        Ok(())
    }
}

impl CsvRow {
    /// Splits the record that starts at `at` into cells, and returns its end. Returns `None` if the
    /// record is not complete.
    #[inline]
    fn split(&mut self, text: &[u8], mut at: usize, delimiter: u8) -> Option<usize> {
        self.cells.clear();
        self.has_text_after_quote = false;
        loop {
            let close = if *text.get(at)? == b'"' { Some(closing_quote(text, at)?) } else { None };
            let from = close.map_or(at, |close| close + 1);
            let stop =
                from + text[from..].iter().position(|byte| *byte == delimiter || *byte == b'\n')?;
            let is_last = text[stop] == b'\n';
            let end = stop - usize::from(is_last && stop > from && text[stop - 1] == b'\r');
            self.has_text_after_quote |= close.is_some() && end > from;
            self.cells.push(close.map_or((at..end, false), |close| (at + 1..close, true)));
            at = stop + 1;
            if is_last {
                return Some(at);
            }
        }
    }

    /// A row that has only delimiters is also blank, because spreadsheets write empty rows like
    /// that.
    #[inline]
    fn is_blank(&self, text: &[u8]) -> bool {
        !self.has_text_after_quote
            && self
                .cells
                .iter()
                .all(|(at, _)| text[at.clone()].iter().all(|byte| matches!(byte, b' ' | b'\t')))
    }
}

fn closing_quote(text: &[u8], open: usize) -> Option<usize> {
    let mut at = open + 1;
    loop {
        at += memchr::memchr(b'"', text.get(at..)?)?;
        if *text.get(at + 1)? != b'"' {
            return Some(at);
        }
        at += 2;
    }
}
