//! Draws the timeline and the plots as SVG, all with the same time axis. All text in them comes
//! from flinkup itself, so it is not escaped.

use std::time::Duration;

use jiff::Timestamp;

use super::AcceptanceReport;
use super::timeline::{SeriesMetric, TimelineStep};
use crate::base::words;

const WIDTH: f64 = 960.0;
const LEFT: f64 = 220.0;
const RIGHT: f64 = 890.0;
const ROW_HEIGHT: f64 = 18.0;
const PLOT_HEIGHT: f64 = 70.0;

pub struct TimeAxis {
    from: Timestamp,
    seconds: f64,
}

impl TimeAxis {
    /// The axis starts before the run, to show the last checkpoints of the old job. That extra time
    /// is at most as long as the run itself.
    pub fn of(document: &AcceptanceReport) -> Self {
        let end = document.timeline.iter().map(|step| step.until).max().unwrap_or(document.began);
        let length = words::between(document.began, end).max(Duration::from_secs(1));
        let first = document.series.iter().flat_map(|it| &it.points).map(|(at, _)| *at).min();
        let time_before_run =
            first.map_or(Duration::ZERO, |first| words::between(first, document.began).min(length));
        Self {
            from: document.began.checked_sub(time_before_run).unwrap_or(document.began),
            seconds: (time_before_run + length).as_secs_f64(),
        }
    }

    fn x(&self, at: Timestamp) -> f64 {
        LEFT + (RIGHT - LEFT) * at.duration_since(self.from).as_secs_f64() / self.seconds
    }

    fn frame(&self, label: &str, height: f64, body: &str) -> String {
        let tick = |step: u32| {
            let at = self
                .from
                .checked_add(Duration::from_secs_f64(self.seconds * f64::from(step) / 4.0));
            let (at, below) = (at.unwrap_or(self.from), height + 14.0);
            let (x, time) =
                (self.x(at), at.strftime(if step == 0 { "%H:%M:%S UTC" } else { "%H:%M:%S" }));
            format!(
                r#"<line x1="{x:.0}" x2="{x:.0}" y1="0" y2="{height}"/><text class="tick" x="{x:.0}" y="{below}" text-anchor="middle">{time}</text>"#
            )
        };
        let (ticks, height) = ((0..=4).map(tick).collect::<String>(), height + 18.0);
        format!(
            r#"<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{label}">{ticks}{body}</svg>"#
        )
    }

    fn bar(&self, step: &TimelineStep, class: &str, (y, height): (f64, f64)) -> String {
        let (x, width) = (self.x(step.from), (self.x(step.until) - self.x(step.from)).max(1.5));
        format!(
            r#"<rect class="{class}" x="{x:.1}" y="{y}" width="{width:.1}" height="{height}"/>"#
        )
    }
}

pub fn timeline(steps: &[TimelineStep], axis: &TimeAxis) -> String {
    let row = |(index, step): (usize, &TimelineStep)| {
        let (top, end) = (index as f64 * ROW_HEIGHT, axis.x(step.until) + 6.0);
        let bar = axis.bar(step, if step.is_downtime { "down" } else { "step" }, (top + 4.0, 10.0));
        let (y, took) = (top + 13.0, words::duration(words::between(step.from, step.until)));
        let title = step.label();
        format!(
            r#"<text y="{y}">{title}</text>{bar}<text class="tick" x="{end:.0}" y="{y}">{took}</text>"#
        )
    };
    let rows: String = steps.iter().enumerate().map(row).collect();
    axis.frame("The steps of the run", steps.len() as f64 * ROW_HEIGHT, &rows)
}

/// Plots one metric for each job. Returns `None` if no job has values for the metric.
pub fn series(
    document: &AcceptanceReport,
    metric: SeriesMetric,
    axis: &TimeAxis,
) -> Option<String> {
    let all: Vec<_> = document.series.iter().filter(|it| it.metric == metric).collect();
    let is_shown = |(at, _): &&(Timestamp, u64)| *at >= axis.from;
    let max_value = all
        .iter()
        .flat_map(|it| it.points.iter().filter(is_shown))
        .map(|(_, value)| *value)
        .max()?
        .max(1);
    let top = match metric {
        SeriesMetric::LagRecords => words::count(max_value, "record"),
        SeriesMetric::CheckpointMs => words::duration(Duration::from_millis(max_value)),
        SeriesMetric::CheckpointBytes => words::size(max_value),
    };
    let downtime = document.timeline.iter().filter(|step| step.is_downtime);
    let mut body: String =
        downtime.map(|step| axis.bar(step, "shade", (0.0, PLOT_HEIGHT))).collect();
    for (label, y) in [(&*top, 12.0), ("0", PLOT_HEIGHT)] {
        body += &format!(
            r#"<text class="tick" x="{}" y="{y}" text-anchor="end">{label}</text>"#,
            LEFT - 8.0
        );
    }
    for (index, series) in all.iter().enumerate() {
        let position = |(at, value): &(_, u64)| {
            (
                axis.x(*at),
                PLOT_HEIGHT - 3.0 - (PLOT_HEIGHT - 10.0) * *value as f64 / max_value as f64,
            )
        };
        let positions = || series.points.iter().filter(is_shown).map(position);
        let line: String = positions().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
        let dots: String = positions()
            .map(|(x, y)| format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="2.5"/>"#))
            .collect();
        let (job, y) = (series.job, 20.0 + index as f64 * ROW_HEIGHT);
        body += &format!(
            r#"<g class="{job}"><text y="{y}">● {job} job</text><polyline points="{line}"/>{dots}</g>"#
        );
    }
    Some(axis.frame("One metric of each job over time", PLOT_HEIGHT, &body))
}
