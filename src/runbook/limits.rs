//! `validate`: what a job that has been started has to show.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Runbook;
use super::file::Command;
use super::scalar::{Kind, Scalar};
use crate::base::{Problem, Result, words};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Validate {
    /// How many checkpoints the new job has to complete. Default: 1.
    pub checkpoints: Option<Scalar<NonZeroU32>>,
    /// How long it has to stay healthy. Default: 30s.
    pub observe: Option<Scalar<Duration>>,
    /// Default: 0. A restart after a lost TaskManager or JobManager does not count.
    pub max_restarts: Option<Scalar<u32>>,
    /// Default: scaled to the state's size and the time that the savepoint took.
    pub timeout: Option<Scalar<Duration>>,
    /// Records that Kafka sources may be behind by. Above it, their lag has to fall.
    pub max_lag: Option<Scalar<u64>>,
    /// How far the watermark at the sinks may be behind the clock.
    pub max_watermark_lag: Option<Scalar<Duration>>,
    /// How long that watermark may stand still.
    pub max_watermark_stall: Option<Scalar<Duration>>,
    /// How long the sinks may go without a record.
    pub max_output_age: Option<Scalar<Duration>>,
    /// By an operator's uid or a state's name: how large it may be in the new job's checkpoint.
    pub state_sizes: Option<BTreeMap<String, Sizes>>,
    /// Limits on the new job, each a figure or a multiple of the old job's, like `1.5x`.
    pub performance: Option<Performance>,
    /// Business checks of the new build. Exit status 0 passes.
    pub commands: Option<Vec<Command>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sizes {
    /// A size like `1GiB`, or a multiple of the old one like `0.9x`.
    min: Option<Scalar<String>>,
    max: Option<Scalar<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Performance {
    /// Records a second that the sources emit.
    min_throughput: Option<Scalar<String>>,
    /// How far the watermark at the sinks is behind the clock.
    max_latency: Option<Scalar<String>>,
    /// Records that the sources are behind by.
    max_backlog: Option<Scalar<String>>,
    /// The busiest task's share of the time, like `80%`.
    max_busy: Option<Scalar<String>>,
    /// The load of the busiest TaskManager.
    max_cpu: Option<Scalar<String>>,
    max_state_size: Option<Scalar<String>>,
    max_checkpoint_time: Option<Scalar<String>>,
}

/// What a started job has to show.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub checkpoints: u32,
    #[serde(with = "humantime_serde")]
    pub observe: Duration,
    pub max_restarts: u32,
    #[serde(with = "humantime_serde")]
    pub timeout: Option<Duration>,
    /// In records.
    pub max_lag: Option<u64>,
    #[serde(with = "humantime_serde")]
    pub max_watermark_lag: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub max_watermark_stall: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub max_output_age: Option<Duration>,
    /// The least and the most.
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
    /// In the measure's unit.
    Figure(f64),
    /// Of the old job's figure.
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
                    "write `{}`, or a multiple of the old job's figure: `1.5x`",
                    unit.example()
                );
                self.at(scalar, Problem::new(format!("`{text}` is not such a limit")).hint(hint))
            },
        )
    }
}
