//! Parquet, a row group at a time.

mod leaf;
mod shape;

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};

use self::leaf::Leaf;
use self::shape::Node;
use super::{Input, Packing, Piece};
use crate::base::{Problem, Result};
use crate::diff::Shared;
use crate::diff::fields::Column;
use crate::diff::intake::Intake;

const BATCH_ROWS: usize = 1024;

struct ParquetFile {
    name: String,
    reader: SerializedFileReader<At>,
    fields: Vec<(Column, Node)>,
}

pub fn pieces(
    input: &Input,
    file: File,
    (side, number): (usize, usize),
    shared: &Shared,
) -> Result<Vec<Piece>> {
    if input.packing != Packing::Plain {
        return Err(input.refuse("Parquet is compressed inside, and has to be unpacked first"));
    }
    let reader =
        SerializedFileReader::new(At(file.into(), 0)).map_err(|error| input.refuse(error))?;
    let schema = reader.metadata().file_metadata().schema();
    let nodes = Node::all(schema).map_err(|cause| input.refuse(cause))?;
    let names: Vec<_> = nodes.iter().map(|node| node.name.clone()).collect();
    let fields = shared.columns(&names, input)?.into_iter().zip(nodes);
    let fields = fields.filter(|(column, _)| !column.is_dropped).collect();
    let file = Arc::new(ParquetFile { name: input.listed.file.to_string(), reader, fields });

    let mut rows = 0;
    let piece = |(index, group): (usize, &parquet::file::metadata::RowGroupMetaData)| -> Piece {
        let (file, first, bytes) = (file.clone(), rows + 1, group.compressed_size() as u64);
        rows += group.num_rows() as u64;
        Box::new(move |intake| {
            // The decoders panic on some damaged pages.
            let read =
                catch_unwind(AssertUnwindSafe(|| file.read(index, (side, number, first), intake)));
            intake.shared.advance(bytes);
            read.unwrap_or_else(|_| Err(file.refuse(first, "it is damaged")))
        })
    };
    Ok(file.reader.metadata().row_groups().iter().enumerate().map(piece).collect())
}

impl ParquetFile {
    fn read(
        &self,
        group: usize,
        (side, input, first): (usize, usize, u64),
        intake: &mut Intake,
    ) -> Result<()> {
        let group = self.reader.get_row_group(group).map_err(|error| self.refuse(first, error))?;
        let mut leaves = Vec::new();
        for (_, node) in &self.fields {
            let own = node.columns.clone().map(|index| Leaf::open(&*group, index));
            leaves.push(
                own.collect::<Result<Vec<_>, _>>().map_err(|error| self.refuse(first, error))?,
            );
        }
        let end = first + group.metadata().num_rows() as u64;
        for start in (first..end).step_by(BATCH_ROWS) {
            intake.shared.go_on()?;
            let rows = BATCH_ROWS.min((end - start) as usize);
            leaves
                .iter_mut()
                .flatten()
                .try_for_each(|leaf| leaf.fill(rows))
                .map_err(|error| self.refuse(start, error))?;
            for row in start..start + rows as u64 {
                intake.record((side, input, row), |intake| {
                    // Each field is read even after a failure, to keep the columns in step.
                    let mut result = Ok(());
                    for ((column, node), leaves) in self.fields.iter().zip(&mut leaves) {
                        let put = intake.cell(column, |out| node.put(out, leaves, column.reading));
                        if put.is_err() {
                            result = put;
                        }
                    }
                    result
                })?;
            }
        }
        Ok(())
    }

    fn refuse(&self, row: u64, cause: impl std::fmt::Display) -> Problem {
        Problem::new(format!("cannot read {} from row {row} on: {cause}", self.name))
    }
}

/// A place in a file. `File` itself has one cursor, which threads would move for each other.
struct At(Arc<File>, u64);

impl Read for At {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|bytes| self.1 += *bytes as u64)
    }
}

impl Length for At {
    fn len(&self) -> u64 {
        self.0.metadata().map_or(0, |file| file.len())
    }
}

impl ChunkReader for At {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(Self(self.0.clone(), start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.len() {
            return Err(ParquetError::EOF("it is cut short".into()));
        }
        let mut bytes = vec![0; length];
        self.0.read_exact_at(&mut bytes, start)?;
        Ok(bytes.into())
    }
}
