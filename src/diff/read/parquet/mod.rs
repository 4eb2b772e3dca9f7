//! Reads Parquet files, with one task for each row group.

mod leaf;
mod nested;

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};

use self::leaf::Leaf;
use self::nested::ParquetNode;
use super::{FileCompression, InputFile, ReadTask};
use crate::base::{Problem, Result};
use crate::diff::SharedDiffState;
use crate::diff::encoder::RecordEncoder;
use crate::diff::fields::Column;

const BATCH_ROWS: usize = 1024;

struct ParquetFile {
    name: String,
    reader: SerializedFileReader<FileCursor>,
    fields: Vec<(Column, ParquetNode)>,
}

pub fn read_tasks(
    input: &InputFile,
    file: File,
    (side, number): (usize, usize),
    shared: &SharedDiffState,
) -> Result<Vec<ReadTask>> {
    if input.compression != FileCompression::Plain {
        return Err(
            input.read_error("it is a Parquet file inside gzip or zstd, so decompress it first")
        );
    }
    let reader = SerializedFileReader::new(FileCursor(file.into(), 0))
        .map_err(|error| input.read_error(error))?;
    let schema = reader.metadata().file_metadata().schema();
    let nodes = ParquetNode::all(schema).map_err(|cause| input.read_error(cause))?;
    let names: Vec<_> = nodes.iter().map(|node| node.name.clone()).collect();
    let fields = shared.columns(&names, input)?.into_iter().zip(nodes);
    let fields = fields.filter(|(column, _)| !column.is_dropped).collect();
    let file = Arc::new(ParquetFile { name: input.listed.file.to_string(), reader, fields });

    let mut rows = 0;
    let task = |(index, group): (usize, &parquet::file::metadata::RowGroupMetaData)| -> ReadTask {
        let (file, first, bytes) = (file.clone(), rows + 1, group.compressed_size() as u64);
        rows += group.num_rows() as u64;
        Box::new(move |encoder| {
            // The decoders panic on some damaged pages.
            let read =
                catch_unwind(AssertUnwindSafe(|| file.read(index, (side, number, first), encoder)));
            encoder.shared.advance(bytes);
            read.unwrap_or_else(|_| Err(file.read_error(first, "it is damaged")))
        })
    };
    Ok(file.reader.metadata().row_groups().iter().enumerate().map(task).collect())
}

impl ParquetFile {
    fn read(
        &self,
        group: usize,
        (side, input, first): (usize, usize, u64),
        encoder: &mut RecordEncoder,
    ) -> Result<()> {
        let group =
            self.reader.get_row_group(group).map_err(|error| self.read_error(first, error))?;
        let mut leaves = Vec::new();
        for (_, node) in &self.fields {
            let own = node.columns.clone().map(|index| Leaf::open(&*group, index));
            leaves.push(
                own.collect::<Result<Vec<_>, _>>()
                    .map_err(|error| self.read_error(first, error))?,
            );
        }
        let end = first + group.metadata().num_rows() as u64;
        for start in (first..end).step_by(BATCH_ROWS) {
            encoder.shared.check_not_stopped()?;
            let rows = BATCH_ROWS.min((end - start) as usize);
            leaves
                .iter_mut()
                .flatten()
                .try_for_each(|leaf| leaf.fill(rows))
                .map_err(|error| self.read_error(start, error))?;
            for row in start..start + rows as u64 {
                encoder.add_record((side, input, row), |encoder| {
                    // Every field is read even after an error, so that all columns stay at the same
                    // row.
                    let mut result = Ok(());
                    for ((column, node), leaves) in self.fields.iter().zip(&mut leaves) {
                        let put =
                            encoder.add_cell(column, |out| node.put(out, leaves, column.inference));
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

    fn read_error(&self, row: u64, cause: impl std::fmt::Display) -> Problem {
        Problem::new(format!("cannot read {} from row {row} onwards: {cause}", self.name))
    }
}

/// A file with its own read position. A `File` has only one position, so threads that share it
/// would move each other's position.
struct FileCursor(Arc<File>, u64);

impl Read for FileCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|bytes| self.1 += *bytes as u64)
    }
}

impl Length for FileCursor {
    fn len(&self) -> u64 {
        self.0.metadata().map_or(0, |file| file.len())
    }
}

impl ChunkReader for FileCursor {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(Self(self.0.clone(), start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.len() {
            return Err(ParquetError::EOF("the file is truncated".into()));
        }
        let mut bytes = vec![0; length];
        self.0.read_exact_at(&mut bytes, start)?;
        Ok(bytes.into())
    }
}
