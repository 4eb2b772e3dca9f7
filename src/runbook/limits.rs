//! The runbook's `validate` section: the conditions that a job has to meet after it has started.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Runbook;
use super::file::CommandKeys;
use super::scalar::{Scalar, ScalarType};
use crate::base::{Problem, Result, words};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Validate {
    /// How many checkpoints the new job has to complete. Default: 1.
    pub checkpoints: Option<Scalar<NonZeroU32>>,
    /// How long the new job has to stay healthy. Default: 30s.
    pub observe: Option<Scalar<Duration>>,
    /// How many times the new job may restart. A restart after the loss of a TaskManager or
    /// JobManager does not count. Default: 0.
    pub max_restarts: Option<Scalar<u32>>,
    /// The time limit for validation. Commands have their own limits. By default, flinkup
    /// calculates it from `observe`, the state's size and the time that the savepoint took.
    pub timeout: Option<Scalar<Duration>>,
    /// How many records the Kafka sources may be behind. A higher lag passes only if it is falling.
    pub max_lag: Option<Scalar<u64>>,
    /// How far the watermark at the sinks may be behind the current time.
    pub max_watermark_lag: Option<Scalar<Duration>>,
    /// How long the watermark at the sinks may stay unchanged.
    pub max_watermark_stall: Option<Scalar<Duration>>,
    /// The longest time in which the sinks may receive no record.
    pub max_output_age: Option<Scalar<Duration>>,
    /// Limits on the size of state in the new job's checkpoint. Each key is an operator's uid or a
    /// state's name.
    pub state_sizes: Option<BTreeMap<String, Sizes>>,
    /// Limits on the new job's performance. Each limit is an absolute value, or a multiple of the
    /// old job's value, such as `1.5x`.
    pub performance: Option<Performance>,
    /// Your own commands that check the new build's results. A command passes if it exits with
    /// status 0.
    pub commands: Option<Vec<CommandKeys>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sizes {
    /// The smallest allowed size. This is a size such as `1GiB`, or a multiple of the old job's
    /// size, such as `0.9x`.
    min: Option<Scalar<String>>,
    /// The largest allowed size, written in the same way as `min`.
    max: Option<Scalar<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Performance {
    /// The minimum number of records per second that the sources have to emit.
    min_throughput: Option<Scalar<String>>,
    /// How far the watermark at the sinks may be behind the current time.
    max_latency: Option<Scalar<String>>,
    /// How many records the sources may be behind.
    max_backlog: Option<Scalar<String>>,
    /// The largest share of its time that the busiest task may be busy, such as `80%`.
    max_busy: Option<Scalar<String>>,
    /// The highest allowed CPU load of the busiest TaskManager, such as `80%`.
    max_cpu: Option<Scalar<String>>,
    /// The largest allowed size of the last checkpoint, such as `1GiB`.
    max_state_size: Option<Scalar<String>>,
    /// The longest allowed median duration of a checkpoint, such as `30s`.
    max_checkpoint_time: Option<Scalar<String>>,
}

/// The conditions that a job has to meet after it has started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub checkpoints: u32,
    #[serde(with = "humantime_serde")]
    pub observe: Duration,
    pub max_restarts: u32,
    #[serde(with = "humantime_serde")]
    pub timeout: Option<Duration>,
    /// A number of records.
    pub max_lag: Option<u64>,
    #[serde(with = "humantime_serde")]
    pub max_watermark_lag: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub max_watermark_stall: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub max_output_age: Option<Duration>,
    /// The minimum and the maximum, by an operator's uid or a state's name.
    pub state_sizes: BTreeMap<String, [Option<Limit>; 2]>,
    pub performance: BTreeMap<Measure, Limit>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            checkpoints: 1,
            observe: Duration::from_secs(30),
            max_restarts: 0,
            timeout: None,
            max_lag: None,
            max_watermark_lag: None,
            max_watermark_stall: None,
            max_output_age: None,
            state_sizes: BTreeMap::new(),
            performance: BTreeMap::new(),
        }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    Throughput,
    Latency,
    Backlog,
    Busy,
    Cpu,
    StateSize,
    CheckpointTime,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    /// An absolute value, in the unit of the measure.
    Figure(f64),
    /// A multiple of the old job's value.
    Times(f64),
}

#[derive(Clone, Copy)]
pub enum Unit {
    Records,
    RecordsPerSecond,
    Seconds,
    /// From 0 to 1.
    Share,
    Bytes,
}

impl Measure {
    pub fn unit(self) -> Unit {
        match self {
            Self::Throughput => Unit::RecordsPerSecond,
            Self::Latency | Self::CheckpointTime => Unit::Seconds,
            Self::Backlog => Unit::Records,
            Self::Busy | Self::Cpu => Unit::Share,
            Self::StateSize => Unit::Bytes,
        }
    }
}

impl Unit {
    pub fn show(self, figure: f64) -> String {
        match self {
            Self::Records => words::count(figure as u64, "record"),
            Self::RecordsPerSecond => format!("{} records/s", (figure * 10.0).round() / 10.0),
            Self::Seconds => {
                words::duration(Duration::try_from_secs_f64(figure).unwrap_or_default())
            }
            Self::Share => format!("{:.0}%", figure * 100.0),
            Self::Bytes => words::size(figure as u64),
        }
    }

    fn parse(self, text: &str) -> Option<f64> {
        match self {
            Self::Records | Self::RecordsPerSecond => text.parse().ok(),
            Self::Seconds => Duration::from_text(text).ok().map(|time| time.as_secs_f64()),
            Self::Share => Some(text.strip_suffix('%')?.trim().parse::<f64>().ok()? / 100.0),
            Self::Bytes => text.parse::<bytesize::ByteSize>().ok().map(|size| size.0 as f64),
        }
    }

    fn example(self) -> &'static str {
        match self {
            Self::Records | Self::RecordsPerSecond => "1000",
            Self::Seconds => "30s",
            Self::Share => "80%",
            Self::Bytes => "1GiB",
        }
    }
}

impl Runbook {
    pub fn limits(&self) -> Result<Limits> {
        let default = Limits::default();
        let Some(keys) = &self.file.validate else { return Ok(default) };
        let sizes = |(name, Sizes { min, max }): (&String, &Sizes)| {
            Ok((name.clone(), [self.limit(min, Unit::Bytes)?, self.limit(max, Unit::Bytes)?]))
        };
        let limits = Limits {
            checkpoints: self.optional(&keys.checkpoints)?.map_or(default.checkpoints, Into::into),
            observe: self.optional(&keys.observe)?.unwrap_or(default.observe),
            max_restarts: self.optional(&keys.max_restarts)?.unwrap_or(default.max_restarts),
            timeout: self.optional(&keys.timeout)?,
            max_lag: self.optional(&keys.max_lag)?,
            max_watermark_lag: self.optional(&keys.max_watermark_lag)?,
            max_watermark_stall: self.optional(&keys.max_watermark_stall)?,
            max_output_age: self.optional(&keys.max_output_age)?,
            state_sizes: keys.state_sizes.iter().flatten().map(sizes).collect::<Result<_>>()?,
            performance: keys
                .performance
                .as_ref()
                .map(|it| self.performance(it))
                .transpose()?
                .unwrap_or_default(),
        };
        if let Some(timeout) = &keys.timeout
            && limits.timeout <= Some(limits.observe)
        {
            let observe = words::duration(limits.observe);
            let message = format!("`timeout` has to be longer than `observe` ({observe})");
            return Err(self.at(timeout, Problem::new(message)));
        }
        Ok(limits)
    }

    fn performance(&self, keys: &Performance) -> Result<BTreeMap<Measure, Limit>> {
        let all = [
            (Measure::Throughput, &keys.min_throughput),
            (Measure::Latency, &keys.max_latency),
            (Measure::Backlog, &keys.max_backlog),
            (Measure::Busy, &keys.max_busy),
            (Measure::Cpu, &keys.max_cpu),
            (Measure::StateSize, &keys.max_state_size),
            (Measure::CheckpointTime, &keys.max_checkpoint_time),
        ];
        let read = |(measure, scalar): (Measure, _)| {
            Some(self.limit(scalar, measure.unit()).transpose()?.map(|limit| (measure, limit)))
        };
        all.into_iter().filter_map(read).collect()
    }

    fn limit(&self, scalar: &Option<Scalar<String>>, unit: Unit) -> Result<Option<Limit>> {
        let Some(scalar) = scalar else { return Ok(None) };
        let text = self.read(scalar)?;
        let (figure, kind): (_, fn(f64) -> Limit) = match text.trim().strip_suffix('x') {
            Some(times) => (times.trim().parse().ok(), Limit::Times),
            None => (unit.parse(text.trim()), Limit::Figure),
        };
        figure.filter(|figure| figure.is_finite() && *figure >= 0.0).map(kind).map(Some).ok_or_else(
            || {
                let hint = format!(
                    "write a value such as `{}`, or a multiple of the old job's value \
                     such as `1.5x`",
                    unit.example()
                );
                self.at(
                    scalar,
                    Problem::new(format!("`{text}` is not a valid limit for this key")).hint(hint),
                )
            },
        )
    }
}
