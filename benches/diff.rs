//! Compares the speed of `diff` with DuckDB's, on the same files and cores.
//!
//! Run it with `cargo bench --bench diff`. docs/benchmarks.md describes the method.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::Value;
use wait4::{ResourceUsage, Wait4};

const ROWS: u64 = 5_000_000;
const ROUNDS: usize = 3;
const CATEGORIES: [&str; 5] = ["matched", "field_diff", "left_only", "right_only", "duplicate"];
const FIELDS: [&str; 7] =
    ["customer", "status", "quantity", "amount", "currency", "created", "note"];

fn main() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let folder = folder.path();
    println!("| Format | A side | flinkup | DuckDB | Ratio |\n|---|---|---|---|---|");
    for format in ["csv", "jsonl", "parquet"] {
        generate(folder, format, ROWS, "i");
        let (mut ours, mut theirs) = (Vec::new(), [Vec::new(), Vec::new()]);
        for _ in 0..ROUNDS {
            let (seconds, _, counts) = flinkup(folder, format, &[]);
            ours.push(seconds);
            for (query, times) in queries(format).iter().zip(&mut theirs) {
                let (seconds, expected) = duckdb(folder, query);
                assert_eq!(counts, expected);
                times.push(seconds);
            }
        }
        let [ours, first, second] = [ours, theirs[0].clone(), theirs[1].clone()].map(median);
        let megabytes = folder.join(format!("left.{format}")).metadata().unwrap().len() / 1_000_000;
        let theirs = first.min(second);
        println!(
            "| {format} | {megabytes} MB | {ours:.2} s | {theirs:.2} s | {:.2} |",
            ours / theirs
        );
    }

    println!("\n| Rows a side | Keys | Time | User CPU | Peak memory |\n|---|---|---|---|---|");
    for (keys, id) in [("distinct", "i"), ("one holds half", "i * (i % 2)")] {
        for rows in [ROWS, 5 * ROWS, 10 * ROWS] {
            generate(folder, "csv", rows, id);
            let (seconds, usage, _) = flinkup(folder, "csv", &["--memory", "256MiB"]);
            let (cpu, peak) = (usage.utime.as_secs_f64(), usage.maxrss / 1_000_000);
            println!("| {rows} | {keys} | {seconds:.1} s | {cpu:.1} s | {peak} MB |");
        }
    }
}

/// The right side is in another order. One key in a thousand falls in each kind of difference.
fn generate(folder: &Path, format: &str, rows: u64, id: &str) {
    for (side, step, missing) in [("left", 1, 1), ("right", 1_000_003, 2)] {
        let change = if side == "right" { "(i % 1000 = 3)::INT" } else { "0" };
        let twice = if side == "right" { "i - (i % 1000 = 5)::INT" } else { "i" };
        let sql = format!(
            "COPY (SELECT 1000000000000 + {id} AS id, 'customer-' || hash(i) % 100000 AS customer,
               ['new', 'paid', 'shipped', 'returned'][1 + i % 4] AS status, 1 + i % 9 AS quantity,
               ((hash(i + 1) % 100000) / 100 + {change})::DECIMAL(12, 2) AS amount, 'EUR' AS currency,
               TIMESTAMP '2026-01-01' + to_seconds(i) AS created, left(md5(i::VARCHAR), 16) AS note
             FROM (SELECT {twice} AS i FROM (SELECT n * {step} % {rows} AS i FROM range({rows}) AS r(n)))
             WHERE i % 1000 != {missing}) TO '{side}.{format}'"
        );
        assert!(lab::duckdb(folder, &sql).stdout(Stdio::null()).status().unwrap().success());
    }
    // Without this, the first tool to run would share the disk with the write-back of these files.
    assert!(Command::new("sync").status().unwrap().success());
}

/// Returns two queries for the same categories and counts per field. The faster one is reported.
fn queries(format: &str) -> [String; 2] {
    let each = |part: &dyn Fn(&str) -> String, glue| FIELDS.map(part).join(glue);
    let differs = |field: &str| format!("l_{field} IS DISTINCT FROM r_{field}");
    let (any, pair) = (each(&differs, " OR "), "l = 1 AND r = 1");
    let select = format!(
        "SELECT count(*) FILTER ({pair} AND NOT ({any})), count(*) FILTER ({pair} AND ({any})),
           count(*) FILTER (l = 1 AND r = 0), count(*) FILTER (l = 0 AND r = 1),
           count(*) FILTER (l > 1 OR r > 1), {}",
        each(&|field| format!("count(*) FILTER ({pair} AND {})", differs(field)), ", "),
    );
    let kept = |side: &str, filter: &str| {
        each(&|it| format!("any_value({it}) {filter} AS {side}_{it}"), ", ")
    };
    let (left, right) = (format!("'left.{format}'"), format!("'right.{format}'"));
    [
        format!(
            "{select} FROM (SELECT * REPLACE (coalesce(l, 0) AS l, coalesce(r, 0) AS r)
               FROM (SELECT id, count(*) AS l, {} FROM {left} GROUP BY id)
               FULL JOIN (SELECT id, count(*) AS r, {} FROM {right} GROUP BY id) USING (id))",
            kept("l", ""),
            kept("r", ""),
        ),
        format!(
            "{select} FROM (SELECT count(*) FILTER (is_left) AS l, count(*) FILTER (NOT is_left) AS r, {}, {}
               FROM (SELECT true AS is_left, * FROM {left} UNION ALL SELECT false, * FROM {right}) GROUP BY id)",
            kept("l", "FILTER (is_left)"),
            kept("r", "FILTER (NOT is_left)"),
        ),
    ]
}

/// Times only the query, without the time that Python needs to start.
fn duckdb(folder: &Path, query: &str) -> (f64, Vec<u64>) {
    let output = lab::duckdb(folder, query).stderr(Stdio::inherit()).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let (rows, seconds) = text.trim().split_once('\n').unwrap();
    (seconds.parse().unwrap(), serde_json::from_str::<Vec<_>>(rows).unwrap().remove(0))
}

/// Returns the seconds taken, the resource usage of the process, and the counts.
fn flinkup(folder: &Path, format: &str, flags: &[&str]) -> (f64, ResourceUsage, Vec<u64>) {
    let began = Instant::now();
    let mut command = Command::new(env!("CARGO_BIN_EXE_flinkup"));
    command.arg("diff").args(["left", "right"].map(|side| format!("{side}.{format}")));
    command.args(["--key", "id", "--output", "json"]).args(flags).current_dir(folder);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut text = String::new();
    child.stdout.take().unwrap().read_to_string(&mut text).unwrap();
    let usage = child.wait4().unwrap().rusage;
    let (seconds, report) = (began.elapsed().as_secs_f64(), text.parse::<Value>().unwrap());
    let per_field = FIELDS.map(|name| {
        let mut fields = report["fields"].as_array().unwrap().iter();
        fields
            .find(|field| field["field"] == name)
            .map_or(0, |field| field["keys"].as_u64().unwrap())
    });
    let counts = CATEGORIES.map(|name| report["counts"][name].as_u64().unwrap());
    (seconds, usage, [&counts[..], &per_field].concat())
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
