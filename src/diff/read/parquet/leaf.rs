//! Reads one leaf column of a Parquet file. A leaf column has only primitive values.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bigdecimal::num_bigint::BigInt;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{
    BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type,
    Int64Type, Int96Type,
};
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::RowGroupReader;
use parquet::schema::types::ColumnDescriptor;

use crate::diff::number;
use crate::diff::value::{self, FALSE, NUMBER, TRUE, TypeInference};

const JULIAN_1970: i128 = 2_440_588;
const DAY: i128 = 86_400_000_000_000;

pub struct Leaf {
    values: ParquetValues,
    value_type: ParquetValueType,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    next_level: usize,
    next_value: usize,
}

type ParquetBatch<T> = (ColumnReaderImpl<T>, Vec<<T as DataType>::T>);

enum ParquetValues {
    Bool(ParquetBatch<BoolType>),
    Int(ParquetBatch<Int32Type>),
    Long(ParquetBatch<Int64Type>),
    Int96(ParquetBatch<Int96Type>),
    Float(ParquetBatch<FloatType>),
    Double(ParquetBatch<DoubleType>),
    Bytes(ParquetBatch<ByteArrayType>),
    Fixed(ParquetBatch<FixedLenByteArrayType>),
}

#[derive(Clone, Copy, PartialEq)]
enum ParquetValueType {
    Plain,
    Unsigned,
    Decimal(i32),
    Date,
    /// `Timestamp` and `Time` hold the number of nanoseconds in the column's unit.
    Timestamp(i64),
    Time(i64),
    Text,
    Uuid,
}

impl Leaf {
    pub fn open(group: &dyn RowGroupReader, index: usize) -> Result<Self> {
        let values = match group.get_column_reader(index)? {
            ColumnReader::BoolColumnReader(reader) => ParquetValues::Bool((reader, Vec::new())),
            ColumnReader::Int32ColumnReader(reader) => ParquetValues::Int((reader, Vec::new())),
            ColumnReader::Int64ColumnReader(reader) => ParquetValues::Long((reader, Vec::new())),
            ColumnReader::Int96ColumnReader(reader) => ParquetValues::Int96((reader, Vec::new())),
            ColumnReader::FloatColumnReader(reader) => ParquetValues::Float((reader, Vec::new())),
            ColumnReader::DoubleColumnReader(reader) => ParquetValues::Double((reader, Vec::new())),
            ColumnReader::ByteArrayColumnReader(reader) => {
                ParquetValues::Bytes((reader, Vec::new()))
            }
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                ParquetValues::Fixed((reader, Vec::new()))
            }
        };
        let value_type = value_type(group.metadata().column(index).column_descr());
        Ok(Self {
            values,
            value_type,
            definitions: Vec::new(),
            repetitions: Vec::new(),
            next_level: 0,
            next_value: 0,
        })
    }

    pub fn fill(&mut self, rows: usize) -> Result<()> {
        fn fill<T: DataType>(
            (reader, values): &mut ParquetBatch<T>,
            rows: usize,
            levels: [&mut Vec<i16>; 2],
        ) -> Result<()> {
            values.clear();
            let [definitions, repetitions] = levels.map(|levels| {
                levels.clear();
                Some(levels)
            });
            let (read, ..) = reader.read_records(rows, definitions, repetitions, values)?;
            if read == rows {
                Ok(())
            } else {
                Err(ParquetError::EOF("a column is truncated".into()))
            }
        }
        (self.next_level, self.next_value) = (0, 0);
        let levels = [&mut self.definitions, &mut self.repetitions];
        match &mut self.values {
            ParquetValues::Bool(batch) => fill(batch, rows, levels),
            ParquetValues::Int(batch) => fill(batch, rows, levels),
            ParquetValues::Long(batch) => fill(batch, rows, levels),
            ParquetValues::Int96(batch) => fill(batch, rows, levels),
            ParquetValues::Float(batch) => fill(batch, rows, levels),
            ParquetValues::Double(batch) => fill(batch, rows, levels),
            ParquetValues::Bytes(batch) => fill(batch, rows, levels),
            ParquetValues::Fixed(batch) => fill(batch, rows, levels),
        }
    }

    /// A column that can never be null has no levels, so its level is always 0.
    #[inline]
    pub fn definition(&self) -> i16 {
        self.definitions.get(self.next_level).copied().unwrap_or(0)
    }

    pub fn repetition(&self) -> i16 {
        self.repetitions.get(self.next_level).copied().unwrap_or(0)
    }

    pub fn skip(&mut self) {
        self.next_level += 1;
    }

    #[inline]
    pub fn put(&mut self, out: &mut Vec<u8>, inference: TypeInference) -> Result<(), String> {
        let (at, value_type) = (self.next_value, self.value_type);
        (self.next_level, self.next_value) = (self.next_level + 1, at + 1);
        match &self.values {
            ParquetValues::Bool((_, values)) => out.push(if values[at] { TRUE } else { FALSE }),
            ParquetValues::Int((_, values)) if value_type == ParquetValueType::Unsigned => {
                put_integer(out, values[at] as u32)
            }
            ParquetValues::Int((_, values)) => {
                put_long(out, values[at].into(), value_type, inference)?
            }
            ParquetValues::Long((_, values)) => put_long(out, values[at], value_type, inference)?,
            ParquetValues::Int96((_, values)) => {
                let [low, high, day] = [0, 1, 2].map(|part| i128::from(values[at].data()[part]));
                value::put_time(out, (day - JULIAN_1970) * DAY + (high << 32 | low));
            }
            ParquetValues::Float((_, values)) => {
                put_float(out, zmij::Buffer::new().format(values[at]))
            }
            ParquetValues::Double((_, values)) => {
                put_float(out, zmij::Buffer::new().format(values[at]))
            }
            ParquetValues::Bytes((_, values)) => {
                put_bytes(out, values[at].data(), value_type, inference)?
            }
            ParquetValues::Fixed((_, values)) => {
                put_bytes(out, values[at].data(), value_type, inference)?
            }
        }
        Ok(())
    }
}

fn value_type(column: &ColumnDescriptor) -> ParquetValueType {
    use ConvertedType as Old;
    let nanoseconds = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1000,
        TimeUnit::NANOS => 1,
    };
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(time)), _) => {
            ParquetValueType::Timestamp(nanoseconds(&time.unit))
        }
        (Some(LogicalType::Time(time)), _) => ParquetValueType::Time(nanoseconds(&time.unit)),
        (Some(LogicalType::Uuid), _) => ParquetValueType::Uuid,
        (_, Old::TIMESTAMP_MILLIS) => ParquetValueType::Timestamp(1_000_000),
        (_, Old::TIMESTAMP_MICROS) => ParquetValueType::Timestamp(1000),
        (_, Old::TIME_MILLIS) => ParquetValueType::Time(1_000_000),
        (_, Old::TIME_MICROS) => ParquetValueType::Time(1000),
        (_, Old::DECIMAL) => ParquetValueType::Decimal(column.type_scale()),
        (_, Old::DATE) => ParquetValueType::Date,
        (_, Old::UINT_32 | Old::UINT_64) => ParquetValueType::Unsigned,
        (_, Old::UTF8 | Old::ENUM | Old::JSON) => ParquetValueType::Text,
        _ => ParquetValueType::Plain,
    }
}

#[inline]
fn put_integer(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.push(NUMBER);
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

#[inline]
fn put_decimal(out: &mut Vec<u8>, unscaled: &str, scale: i32) {
    let digits = unscaled.trim_start_matches('-');
    number::put_scaled(out, digits.len() < unscaled.len(), digits.as_bytes(), -i64::from(scale));
}

/// A float is stored as the shortest decimal that converts back to the same float, because that is
/// what a text file would contain.
#[inline]
fn put_float(out: &mut Vec<u8>, text: &str) {
    if !number::put(out, text.as_bytes()) {
        TypeInference::default().put_text(out, text.replace("inf", "Infinity").as_bytes());
    }
}

#[inline]
fn put_long(
    out: &mut Vec<u8>,
    long: i64,
    value_type: ParquetValueType,
    inference: TypeInference,
) -> Result<(), String> {
    let civil = |nanoseconds| {
        let at =
            jiff::Timestamp::from_nanosecond(nanoseconds).map_err(|error| error.to_string())?;
        Ok::<_, String>(jiff::tz::Offset::UTC.to_datetime(at))
    };
    match value_type {
        ParquetValueType::Unsigned => put_integer(out, long as u64),
        ParquetValueType::Decimal(scale) => {
            put_decimal(out, itoa::Buffer::new().format(long), scale)
        }
        ParquetValueType::Timestamp(unit) => {
            value::put_time(out, i128::from(long) * i128::from(unit))
        }
        ParquetValueType::Date => {
            inference.put_text(out, civil(i128::from(long) * DAY)?.date().to_string().as_bytes())
        }
        ParquetValueType::Time(unit) => {
            inference.put_text(
                out,
                civil(i128::from(long) * i128::from(unit))?.time().to_string().as_bytes(),
            );
        }
        _ => put_integer(out, long),
    }
    Ok(())
}

#[inline]
fn put_bytes(
    out: &mut Vec<u8>,
    bytes: &[u8],
    value_type: ParquetValueType,
    inference: TypeInference,
) -> Result<(), String> {
    match value_type {
        ParquetValueType::Text if bytes.is_ascii() && !inference.is_untyped => {
            inference.put_text(out, bytes)
        }
        ParquetValueType::Text => {
            inference.put_lines(out, str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?)
        }
        ParquetValueType::Decimal(scale) if (1..=16).contains(&bytes.len()) => {
            let first = i128::from(bytes[0] as i8);
            let unscaled = bytes[1..].iter().fold(first, |sum, byte| sum << 8 | i128::from(*byte));
            put_decimal(out, itoa::Buffer::new().format(unscaled), scale);
        }
        ParquetValueType::Decimal(scale) => {
            put_decimal(out, &BigInt::from_signed_bytes_be(bytes).to_string(), scale)
        }
        ParquetValueType::Uuid if bytes.len() == 16 => {
            let parts = [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part]));
            inference.put_text(out, parts.join("-").as_bytes());
        }
        // Flink's JSON and CSV formats also write bytes as Base64.
        _ => inference.put_text(out, BASE64_STANDARD.encode(bytes).as_bytes()),
    }
    Ok(())
}
