//! The timeline and the plots, as SVG over one axis of time. All of their text is flinkup's own.

use std::time::Duration;

use jiff::Timestamp;

use super::Document;
use super::timeline::{Figure, Span};
use crate::base::words;

const WIDTH: f64 = 960.0;
const LEFT: f64 = 220.0;
const RIGHT: f64 = 890.0;
const ROW: f64 = 18.0;
const PLOT: f64 = 70.0;

pub struct Axis {
    from: Timestamp,
    seconds: f64,
}

impl Axis {
    /// It reaches back for the old job's last checkpoints, but by no more than the run's own length.
    pub fn of(document: &Document) -> Self {
        let end = document.timeline.iter().map(|span| span.until).max().unwrap_or(document.began);
        let length = words::between(document.began, end).max(Duration::from_secs(1));
        let first = document.series.iter().flat_map(|it| &it.points).map(|(at, _)| *at).min();
        let lead =
            first.map_or(Duration::ZERO, |first| words::between(first, document.began).min(length));
        Self {
            from: document.began.checked_sub(lead).unwrap_or(document.began),
            seconds: (lead + length).as_secs_f64(),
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

    fn bar(&self, span: &Span, class: &str, (y, height): (f64, f64)) -> String {
        let (x, width) = (self.x(span.from), (self.x(span.until) - self.x(span.from)).max(1.5));
        format!(
            r#"<rect class="{class}" x="{x:.1}" y="{y}" width="{width:.1}" height="{height}"/>"#
        )
    }
}

pub fn timeline(spans: &[Span], axis: &Axis) -> String {
    let row = |(index, span): (usize, &Span)| {
        let (top, end) = (index as f64 * ROW, axis.x(span.until) + 6.0);
        let bar = axis.bar(span, if span.is_downtime { "down" } else { "step" }, (top + 4.0, 10.0));
        let (y, took) = (top + 13.0, words::duration(words::between(span.from, span.until)));
        let title = format!("{}{}", span.title, if span.is_downtime { " (downtime)" } else { "" });
        format!(
            r#"<text y="{y}">{title}</text>{bar}<text class="tick" x="{end:.0}" y="{y}">{took}</text>"#
        )
    };
    let rows: String = spans.iter().enumerate().map(row).collect();
    axis.frame("The steps of the run", spans.len() as f64 * ROW, &rows)
}

/// `None` if no job has that figure.
pub fn series(document: &Document, figure: Figure, axis: &Axis) -> Option<String> {
    let all: Vec<_> = document.series.iter().filter(|it| it.figure == figure).collect();
    let is_shown = |(at, _): &&(Timestamp, u64)| *at >= axis.from;
    let most = all
        .iter()
        .flat_map(|it| it.points.iter().filter(is_shown))
        .map(|(_, value)| *value)
        .max()?
        .max(1);
    let top = match figure {
        Figure::LagRecords => words::count(most, "record"),
        Figure::CheckpointMs => words::duration(Duration::from_millis(most)),
        Figure::CheckpointBytes => words::size(most),
    };
    let downtime = document.timeline.iter().filter(|span| span.is_downtime);
    let mut body: String = downtime.map(|span| axis.bar(span, "shade", (0.0, PLOT))).collect();
    for (label, y) in [(&*top, 12.0), ("0", PLOT)] {
        body += &format!(
            r#"<text class="tick" x="{}" y="{y}" text-anchor="end">{label}</text>"#,
            LEFT - 8.0
        );
    }
    for (index, series) in all.iter().enumerate() {
        let place = |(at, value): &(_, u64)| {
            (axis.x(*at), PLOT - 3.0 - (PLOT - 10.0) * *value as f64 / most as f64)
        };
        let places = || series.points.iter().filter(is_shown).map(place);
        let line: String = places().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
        let dots: String = places()
            .map(|(x, y)| format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="2.5"/>"#))
            .collect();
        let (job, y) = (series.job, 20.0 + index as f64 * ROW);
        body += &format!(
            r#"<g class="{job}"><text y="{y}">● {job} job</text><polyline points="{line}"/>{dots}</g>"#
        );
    }
    Some(axis.frame("A figure of each job, over time", PLOT, &body))
}
