use super::*;
use crate::checks::Verdict::{self, Fail, Inconclusive, Pass, Warn};

/// Builds samples that are ten seconds apart. The job reads a thousand records between two samples.
fn samples<T: Copy>(figures: &[T], set: impl Fn(&mut FlowPoint, T)) -> Vec<Sample> {
    let sample = |(index, figure): (u64, &T)| {
        let at = Timestamp::from_second(index as i64 * 10).unwrap();
        let mut point =
            FlowPoint { at, read: Some(index * 1000), written: Some(0), ..FlowPoint::default() };
        set(&mut point, *figure);
        Sample { point, ..Sample::default() }
    };
    (0..).zip(figures).map(sample).collect()
}

/// Returns the verdict before the deadline, and the verdict at the deadline.
fn lag(lags: &[Option<u64>], limit: Option<u64>) -> [Verdict; 2] {
    let samples = samples(lags, |point, lag| point.lag = lag);
    [false, true].map(|is_past_deadline| lag::judge(&samples, limit, is_past_deadline).verdict)
}

#[test]
fn lag_has_to_fall_or_stay_small() {
    assert_eq!(lag(&[Some(90_000), Some(89_000)], Some(10)), [Pass; 2]);
    assert_eq!(lag(&[Some(100), Some(150)], None), [Pass; 2]);
    assert_eq!(lag(&[Some(100), Some(150)], Some(120)), [Inconclusive, Fail]);
    assert_eq!(lag(&[Some(500), Some(3000), Some(2900)], None), [Inconclusive, Fail]);
    assert_eq!(lag(&[Some(500)], None), [Inconclusive; 2]);
}

#[test]
fn a_missing_metric_is_never_zero_lag() {
    assert_eq!(lag(&[None; 2], None), [Inconclusive; 2]);
    assert_eq!(lag(&[None; 3], None), [Warn; 2]);
    assert_eq!(lag(&[None; 9], Some(10)), [Inconclusive; 2]);
}

#[test]
fn stalled_output_fails_unless_no_input_arrived() {
    let verdict = |written: &[u64], is_idle: bool| {
        let samples = samples(written, |point, written| {
            point.written = Some(written);
            if is_idle {
                (point.read, point.lag) = (Some(0), Some(0));
            }
        });
        progress::output(&samples, Duration::from_secs(15), true).verdict
    };
    assert_eq!(verdict(&[5, 6, 6], false), Pass);
    assert_eq!(verdict(&[5, 6, 6, 6], false), Fail);
    assert_eq!(verdict(&[0, 0], false), Inconclusive);
    assert_eq!([false, true].map(|is_idle| verdict(&[0, 0, 0], is_idle)), [Fail, Warn]);
}

#[test]
fn a_source_with_no_lag_metric_is_idle_unless_a_task_is_stuck() {
    let verdict = |read: &[u64], busy: f64, reads_kafka: bool| {
        let samples = samples(read, |point, read| {
            (point.read, point.written, point.busy) = (Some(read), Some(read.min(7)), Some(busy));
        });
        progress::output(&samples, Duration::from_secs(15), reads_kafka).verdict
    };
    assert_eq!(verdict(&[0, 7, 7, 7], 0.0, false), Warn);
    assert_eq!(verdict(&[0, 7, 8, 9], 0.0, false), Fail);
    assert_eq!(verdict(&[0, 7, 7, 7], 1.0, false), Fail);
    assert_eq!(verdict(&[0, 7, 7, 7], 0.0, true), Fail);
}

#[test]
fn a_late_watermark_only_warns_once_no_input_has_arrived_for_a_while() {
    let limits = Limits { max_watermark_lag: Some(Duration::from_secs(1)), ..Limits::default() };
    let verdict = |watermarks: &[i64]| {
        let samples = samples(watermarks, |point, watermark| {
            (point.watermark, point.read) = (Some(watermark), Some(watermark as u64));
        });
        progress::watermark(&samples, &limits, false, true).unwrap().verdict
    };
    assert_eq!(verdict(&[1, 2, 3, 4]), Fail);
    assert_eq!(verdict(&[1, 2, 3, 3]), Fail);
    assert_eq!(verdict(&[1, 2, 2, 2]), Warn);
}
