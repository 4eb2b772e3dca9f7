//! The engine against a naive one, and against itself with other threads and memory.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::report::Counts;
use super::*;
use crate::runbook::Comparison;
use crate::storage::Storage;

/// Small enough that every block is cut, every run is spilled, and some ranges are halved.
const TINY: Budget = Budget { threads: 3, kept: 0, block: 16, run: 400, join: 1 };

#[derive(Clone, Debug)]
struct Row {
    id: u8,
    region: &'static str,
    version: u8,
    cents: u8,
    note: String,
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Csv(char),
    Jsonl,
    Gzip,
}

fn rows() -> impl Strategy<Value = Vec<Row>> {
    let note = prop_oneof![5 => Just("same".to_owned()), 1 => "x[\",;\n\t é\\\\]{0,3}"];
    let cents = prop_oneof![4 => Just(100), 1 => 98..104u8];
    let row = (0..12u8, prop_oneof![Just("north"), Just("so\"uth")], 0..5u8, cents, note);
    let row =
        row.prop_map(|(id, region, version, cents, note)| Row { id, region, version, cents, note });
    prop::collection::vec(row, 0..30)
}

fn shape() -> impl Strategy<Value = Shape> {
    use Shape::{Csv, Gzip, Jsonl};
    prop::sample::select(&[Csv(','), Csv(';'), Csv('\t'), Jsonl, Gzip][..])
}

fn write(path: &Path, rows: &[Row], shape: Shape) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
    let line = |Row { id, region, version, cents, note }: &Row| match shape {
        Shape::Csv(d) => {
            let amount = format!("{}.{:02}0", cents / 100, cents % 100);
            format!("{}{d}{amount}{d}{version}{d}{id}{d}{region}\r\n", quoted(note))
        }
        _ => format!(
            "{{\"id\":{id}.0,\"region\":{},\"version\":{version}, \"amount\":{cents}e-2,\"note\":{}}}\n",
            json!(region),
            json!(note)
        ),
    };
    let mut text: String = rows.iter().map(line).collect();
    if let Shape::Csv(delimiter) = shape {
        text.insert_str(0, &"note,amount,version,ID,region\n".replace(',', &delimiter.to_string()));
    }
    let mut file = std::fs::File::create(path).unwrap();
    match shape {
        Shape::Gzip => {
            flate2::write::GzEncoder::new(file, Default::default()).write_all(text.as_bytes())
        }
        _ => file.write_all(text.as_bytes()),
    }
    .unwrap();
    path.display().to_string()
}

fn run(asked: &Comparison, budget: Budget) -> (Report, String) {
    let (variables, kafka_properties) = (&Default::default(), BTreeMap::new());
    let storage = &Storage::new(Default::default());
    let access = Access { storage, variables, brokers: None, kafka_properties };
    let compared = compare_within(Rules::new(asked.clone()).unwrap(), budget, &access, &|_, _| {});
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let report = runtime.block_on(compared).unwrap();
    (report, std::fs::read_to_string(asked.differences.as_ref().unwrap()).unwrap())
}

/// `version` is ignored, and `amount` has a tolerance of a cent.
fn naive(sides: [&[Row]; 2], keeps_last: bool, from: u8) -> Counts {
    let [left_rows, right_rows] = sides.map(|rows| rows.len() as u64);
    let mut counts = Counts { left_rows, right_rows, ..Counts::default() };
    let inside = sides.map(|rows| rows.iter().filter(|row| row.version >= from));
    let keys: BTreeSet<_> =
        inside.clone().into_iter().flatten().map(|row| (row.id, row.region)).collect();
    for key in keys {
        let [left, right] = inside.clone().map(|rows| {
            let mut own: Vec<_> = rows.filter(|row| (row.id, row.region) == key).collect();
            let last = own.iter().map(|row| row.version).max();
            own.retain(|row| !keeps_last || Some(row.version) == last);
            own
        });
        *match (&left[..], &right[..]) {
            ([_], []) => &mut counts.left_only,
            ([], [_]) => &mut counts.right_only,
            ([a], [b]) if a.note == b.note && a.cents.abs_diff(b.cents) <= 1 => &mut counts.matched,
            ([_], [_]) => &mut counts.field_diff,
            _ => &mut counts.duplicate,
        } += 1;
    }
    counts
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn it_agrees_with_a_naive_engine_whatever_its_threads_and_memory(
        (left, right) in (rows(), rows()),
        shapes in (shape(), shape()),
        keeps_last in any::<bool>(),
        from in 0..3u8,
    ) {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        let asked = Comparison {
            sides: [write(&path("a"), &left, shapes.0), write(&path("b"), &right, shapes.1)],
            key: vec!["id".into(), "region".into()],
            ignore: vec!["version".into()],
            tolerance: [("amount".into(), "0.01".into())].into(),
            interval_field: Some("version".into()),
            from: Some(from.to_string()),
            until: Some("9".into()),
            last_by: keeps_last.then(|| "version".into()),
            group_by: vec!["region".into()],
            sum: vec!["amount".into()],
            differences: Some(path("differences")),
            ..Comparison::default()
        };
        let (report, lines) = run(&asked, Budget::of(1 << 30, 1));
        prop_assert_eq!(report.counts, naive([&left, &right], keeps_last, from));
        for it in [report.accounts.left, report.accounts.right] {
            prop_assert_eq!(it.read, it.outside_interval + it.unreadable + it.superseded + it.compared);
        }
        let Counts { duplicate, left_only, right_only, field_diff, .. } = report.counts;
        let parsed = lines.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        prop_assert_eq!(parsed.count() as u64, duplicate + left_only + right_only + field_diff);
        prop_assert_eq!(run(&asked, TINY), (report, lines));
    }

    #[test]
    fn json_is_read_as_serde_reads_it(text in r#"(\{|\}|\[|\]|"a":|"b\\n":|"é"|1|-0\.5|null|true|,| ){0,9}"#) {
        let mut value = Vec::new();
        let read = json::put_whole(&mut value, text.as_bytes(), Reading::default());
        let ours = read.map(|()| serde_json::from_str(&value::Value(&value).json()).unwrap());
        prop_assert_eq!(ours.ok(), serde_json::from_str::<serde_json::Value>(&text).ok());
    }
}

#[test]
fn a_range_with_too_many_keys_is_halved_until_it_fits() {
    let folder = tempfile::tempdir().unwrap();
    let lines: String = (0..20_000).map(|id| format!("{{\"id\":{}}}\n", id % 2 * id)).collect();
    let file = folder.path().join("a");
    std::fs::write(&file, lines).unwrap();
    let (file, differences) = (file.display().to_string(), Some(folder.path().join("differences")));
    let asked = Comparison {
        sides: [file.clone(), file],
        key: vec!["id".into()],
        differences,
        ..Default::default()
    };
    let (report, lines) = run(&asked, Budget { run: 100_000, join: 200, block: 4096, ..TINY });
    assert_eq!((report.counts.matched, report.counts.duplicate), (10_000, 1));
    assert!(lines.contains(r#""records":{"left":10000,"right":10000}"#));
}
