//! One of a Parquet file's columns of plain values.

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
use crate::diff::value::{self, FALSE, NUMBER, Reading, TRUE};

const JULIAN_1970: i128 = 2_440_588;
const DAY: i128 = 86_400_000_000_000;

pub struct Leaf {
    values: Values,
    meaning: Meaning,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    next_level: usize,
    next_value: usize,
}

type Batch<T> = (ColumnReaderImpl<T>, Vec<<T as DataType>::T>);

enum Values {
    Bool(Batch<BoolType>),
    Int(Batch<Int32Type>),
    Long(Batch<Int64Type>),
    Int96(Batch<Int96Type>),
    Float(Batch<FloatType>),
    Double(Batch<DoubleType>),
    Bytes(Batch<ByteArrayType>),
    Fixed(Batch<FixedLenByteArrayType>),
}

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Plain,
    Unsigned,
    Decimal(i32),
    Date,
    /// With the nanoseconds in its unit.
    Timestamp(i64),
    Time(i64),
    Text,
    Uuid,
}

impl Leaf {
    pub fn open(group: &dyn RowGroupReader, index: usize) -> Result<Self> {
        let values = match group.get_column_reader(index)? {
            ColumnReader::BoolColumnReader(reader) => Values::Bool((reader, Vec::new())),
            ColumnReader::Int32ColumnReader(reader) => Values::Int((reader, Vec::new())),
            ColumnReader::Int64ColumnReader(reader) => Values::Long((reader, Vec::new())),
            ColumnReader::Int96ColumnReader(reader) => Values::Int96((reader, Vec::new())),
            ColumnReader::FloatColumnReader(reader) => Values::Float((reader, Vec::new())),
            ColumnReader::DoubleColumnReader(reader) => Values::Double((reader, Vec::new())),
            ColumnReader::ByteArrayColumnReader(reader) => Values::Bytes((reader, Vec::new())),
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                Values::Fixed((reader, Vec::new()))
            }
        };
        let meaning = meaning(group.metadata().column(index).column_descr());
        Ok(Self {
            values,
            meaning,
            definitions: Vec::new(),
            repetitions: Vec::new(),
            next_level: 0,
            next_value: 0,
        })
    }

    pub fn fill(&mut self, rows: usize) -> Result<()> {
        fn fill<T: DataType>(
            (reader, values): &mut Batch<T>,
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
                Err(ParquetError::EOF("a column is cut short".into()))
            }
        }
        (self.next_level, self.next_value) = (0, 0);
        let levels = [&mut self.definitions, &mut self.repetitions];
        match &mut self.values {
            Values::Bool(batch) => fill(batch, rows, levels),
            Values::Int(batch) => fill(batch, rows, levels),
            Values::Long(batch) => fill(batch, rows, levels),
            Values::Int96(batch) => fill(batch, rows, levels),
            Values::Float(batch) => fill(batch, rows, levels),
            Values::Double(batch) => fill(batch, rows, levels),
            Values::Bytes(batch) => fill(batch, rows, levels),
            Values::Fixed(batch) => fill(batch, rows, levels),
        }
    }

    /// A column that is never null has no levels.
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
    pub fn put(&mut self, out: &mut Vec<u8>, reading: Reading) -> Result<(), String> {
        let (at, meaning) = (self.next_value, self.meaning);
        (self.next_level, self.next_value) = (self.next_level + 1, at + 1);
        match &self.values {
            Values::Bool((_, values)) => out.push(if values[at] { TRUE } else { FALSE }),
            Values::Int((_, values)) if meaning == Meaning::Unsigned => {
                put_integer(out, values[at] as u32)
            }
            Values::Int((_, values)) => put_long(out, values[at].into(), meaning, reading)?,
            Values::Long((_, values)) => put_long(out, values[at], meaning, reading)?,
            Values::Int96((_, values)) => {
                let [low, high, day] = [0, 1, 2].map(|part| i128::from(values[at].data()[part]));
                value::put_time(out, (day - JULIAN_1970) * DAY + (high << 32 | low));
            }
            Values::Float((_, values)) => put_float(out, zmij::Buffer::new().format(values[at])),
            Values::Double((_, values)) => put_float(out, zmij::Buffer::new().format(values[at])),
            Values::Bytes((_, values)) => put_bytes(out, values[at].data(), meaning, reading)?,
            Values::Fixed((_, values)) => put_bytes(out, values[at].data(), meaning, reading)?,
        }
        Ok(())
    }
}

fn meaning(column: &ColumnDescriptor) -> Meaning {
    use ConvertedType as Old;
    let nanoseconds = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1000,
        TimeUnit::NANOS => 1,
    };
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(time)), _) => Meaning::Timestamp(nanoseconds(&time.unit)),
        (Some(LogicalType::Time(time)), _) => Meaning::Time(nanoseconds(&time.unit)),
        (Some(LogicalType::Uuid), _) => Meaning::Uuid,
        (_, Old::TIMESTAMP_MILLIS) => Meaning::Timestamp(1_000_000),
        (_, Old::TIMESTAMP_MICROS) => Meaning::Timestamp(1000),
        (_, Old::TIME_MILLIS) => Meaning::Time(1_000_000),
        (_, Old::TIME_MICROS) => Meaning::Time(1000),
        (_, Old::DECIMAL) => Meaning::Decimal(column.type_scale()),
        (_, Old::DATE) => Meaning::Date,
        (_, Old::UINT_32 | Old::UINT_64) => Meaning::Unsigned,
        (_, Old::UTF8 | Old::ENUM | Old::JSON) => Meaning::Text,
        _ => Meaning::Plain,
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

/// A float is the shortest decimal that names it, which is what a text file would hold.
#[inline]
fn put_float(out: &mut Vec<u8>, text: &str) {
    if !number::put(out, text.as_bytes()) {
        Reading::default().put_text(out, text.replace("inf", "Infinity").as_bytes());
    }
}

#[inline]
fn put_long(
    out: &mut Vec<u8>,
    long: i64,
    meaning: Meaning,
    reading: Reading,
) -> Result<(), String> {
    let civil = |nanoseconds| {
        let at =
            jiff::Timestamp::from_nanosecond(nanoseconds).map_err(|error| error.to_string())?;
        Ok::<_, String>(jiff::tz::Offset::UTC.to_datetime(at))
    };
    match meaning {
        Meaning::Unsigned => put_integer(out, long as u64),
        Meaning::Decimal(scale) => put_decimal(out, itoa::Buffer::new().format(long), scale),
        Meaning::Timestamp(unit) => value::put_time(out, i128::from(long) * i128::from(unit)),
        Meaning::Date => {
            reading.put_text(out, civil(i128::from(long) * DAY)?.date().to_string().as_bytes())
        }
        Meaning::Time(unit) => {
            reading.put_text(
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
    meaning: Meaning,
    reading: Reading,
) -> Result<(), String> {
    match meaning {
        Meaning::Text if bytes.is_ascii() && !reading.is_untyped => reading.put_text(out, bytes),
        Meaning::Text => {
            reading.put_lines(out, str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?)
        }
        Meaning::Decimal(scale) if (1..=16).contains(&bytes.len()) => {
            let first = i128::from(bytes[0] as i8);
            let unscaled = bytes[1..].iter().fold(first, |sum, byte| sum << 8 | i128::from(*byte));
            put_decimal(out, itoa::Buffer::new().format(unscaled), scale);
        }
        Meaning::Decimal(scale) => {
            put_decimal(out, &BigInt::from_signed_bytes_be(bytes).to_string(), scale)
        }
        Meaning::Uuid if bytes.len() == 16 => {
            let parts = [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part]));
            reading.put_text(out, parts.join("-").as_bytes());
        }
        // As Flink's JSON and CSV write bytes.
        _ => reading.put_text(out, BASE64_STANDARD.encode(bytes).as_bytes()),
    }
    Ok(())
}
