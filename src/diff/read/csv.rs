//! CSV. A quote means something only at the start of a cell, so `5" pipe` is plain text.
//!
//! No library is used, since a block has to be cut at a record's end without being parsed, and an
//! unclosed quote has to be an error.

use std::ops::Range;

use super::Input;
use super::files::BOM;
use super::text::{check_text, lines};
use crate::base::{Result, words};
use crate::diff::Shared;
use crate::diff::fields::Column;
use crate::diff::intake::{Intake, Place};
use crate::diff::rules::Rules;
use crate::diff::value::NULL;

const DELIMITERS: [u8; 4] = [b'|', b'\t', b';', b','];

pub struct Dialect {
    pub delimiter: u8,
    pub names: Vec<String>,
    /// Where the first record is.
    pub start: usize,
}

pub struct Table {
    pub dialect: Dialect,
    columns: Vec<Column>,
}

/// One record's cells. A quoted one is without its outer quotes, and is marked.
#[derive(Default)]
struct Row {
    cells: Vec<(Range<usize>, bool)>,
    has_stray_text: bool,
}

impl Dialect {
    /// The header has to lie within this many bytes.
    pub const HEAD: u64 = 256 << 10;

    /// The delimiter is the one that cuts the first line into the most cells.
    pub fn of(head: &[u8], rules: &Rules) -> Result<Self, String> {
        let mut start = if head.starts_with(BOM) { BOM.len() } else { 0 };
        let mut delimiters = &DELIMITERS[..];
        // Excel's way to say it.
        if let [b's', b'e', b'p', b'=', _, b'\r' | b'\n', ..] = head[start..] {
            (delimiters, start) = (&head[start + 4..][..1], start + 5);
        }
        let text = [head, b"\n"].concat();
        let first_row = |&delimiter: &u8| {
            let (mut row, mut at) = (Row::default(), start);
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
            .max_by_key(|it| (!it.0.has_stray_text, it.0.cells.len()));
        let (row, line, delimiter) = widest.ok_or("a quote in its first line is never closed")?;
        if row.is_blank(&text) {
            return Ok(Self { delimiter, names: Vec::new(), start: head.len() });
        }
        if text[line.clone()].trim_ascii_end().contains(&b'\r') && lines(head) == 0 {
            return Err("its lines end in a bare CR: save it with LF or CRLF".into());
        }
        let name = |(at, _): &(Range<usize>, _)| {
            String::from_utf8_lossy(&text[at.clone()]).replace("\"\"", "\"").trim().to_owned()
        };
        let (names, given): (Vec<_>, _) =
            (row.cells.iter().map(name).collect(), &rules.asked.columns);
        let is_given = names.len() == given.len()
            && names.iter().zip(given).all(|(a, b)| a.eq_ignore_ascii_case(b));
        Ok(match given.is_empty() || is_given {
            true => Self { delimiter, names, start: line.end.min(head.len()) },
            false => Self { delimiter, names: given.clone(), start: line.start },
        })
    }

    /// Where the last whole record ends. It looks only at quotes and at line ends.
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

impl Table {
    pub fn new(dialect: Dialect, input: &Input, shared: &Shared) -> Result<Self> {
        let columns = shared.columns(&dialect.names, input).map_err(|problem| {
            problem.hint("if the file has no header, name its columns with `--columns`")
        })?;
        Ok(Self { dialect, columns })
    }

    pub fn read(
        &self,
        block: &[u8],
        is_valid: bool,
        mut place: Place,
        intake: &mut Intake,
    ) -> Result<()> {
        let (mut row, mut start) = (Row::default(), 0);
        let null = intake.shared.rules.asked.null.as_ref().map(String::as_bytes);
        while let Some(end) = row.split(block, start, self.dialect.delimiter) {
            let (text, has_quotes) =
                (&block[start..end], row.cells.iter().any(|(_, is_quoted)| *is_quoted));
            if !row.is_blank(block) {
                intake.record(place, |intake| {
                    check_text(text, is_valid).and_then(|()| self.check(&row))?;
                    for (column, (at, is_quoted)) in self.columns.iter().zip(&row.cells) {
                        let cell = &block[at.clone()];
                        intake.cell(column, |out| {
                            if Some(cell) == null {
                                out.push(NULL);
                            } else if *is_quoted && memchr::memchr2(b'"', b'\r', cell).is_some() {
                                column.reading.put_lines(
                                    out,
                                    &String::from_utf8_lossy(cell).replace("\"\"", "\""),
                                );
                            } else {
                                column.reading.put_text(out, cell);
                            }
                            Ok(())
                        })?;
                    }
                    Ok(())
                })?;
            }
            place.2 += if has_quotes { lines(text) } else { 1 };
            start = end;
        }
        Ok(())
    }

    fn check(&self, row: &Row) -> Result<(), String> {
        if row.has_stray_text {
            return Err("text follows a closing quote".into());
        }
        if row.cells.len() != self.columns.len() {
            let cells = words::count(row.cells.len() as u64, "cell");
            return Err(format!(
                "it has {cells}, for {}",
                words::count(self.columns.len() as u64, "column")
            ));
        }
        Ok(())
    }
}

impl Row {
    /// Reads the record at `at`, and returns its end. `None` if there is no whole one.
    #[inline]
    fn split(&mut self, text: &[u8], mut at: usize, delimiter: u8) -> Option<usize> {
        self.cells.clear();
        self.has_stray_text = false;
        loop {
            let close = if *text.get(at)? == b'"' { Some(closing_quote(text, at)?) } else { None };
            let from = close.map_or(at, |close| close + 1);
            let stop =
                from + text[from..].iter().position(|byte| *byte == delimiter || *byte == b'\n')?;
            let is_last = text[stop] == b'\n';
            let end = stop - usize::from(is_last && stop > from && text[stop - 1] == b'\r');
            self.has_stray_text |= close.is_some() && end > from;
            self.cells.push(close.map_or((at..end, false), |close| (at + 1..close, true)));
            at = stop + 1;
            if is_last {
                return Some(at);
            }
        }
    }

    /// A spreadsheet writes an empty row as delimiters alone.
    #[inline]
    fn is_blank(&self, text: &[u8]) -> bool {
        !self.has_stray_text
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
