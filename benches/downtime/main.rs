//! Measures the pause of an upgrade in the job's own output, and compares flinkup with other ways to
//! upgrade and with its own estimate. It also measures flinkup's memory with a large jar.
//!
//! `cargo bench --bench downtime -- NAME` runs one part. docs/benchmarks.md describes the method.

mod job;

use std::fs;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use lab::{Cluster, FLINK_1_20, Proxy, Reply, S3, wait_for};
use serde_json::{Value, json};
use wait4::Wait4;

use self::job::{Bucket, Job, Shape, Upgrade, Way, succeed};

type Part = fn(&Cluster);

/// Memory is measured first, because a child process starts with its parent's peak memory, and the
/// REST script holds jars in memory.
const PARTS: [(&str, Part); 9] = [
    ("memory", memory),
    ("blue-green", blue_green),
    ("jars", jars),
    ("steps", own_steps),
    ("main", slow_main),
    ("rocksdb", rocksdb),
    ("checkpoint", from_checkpoint),
    ("options", rocksdb_options),
    ("estimate", estimates),
];

fn main() {
    let wanted = Vec::from_iter(std::env::args().skip(1).filter(|arg| !arg.starts_with('-')));
    let cluster = Cluster::for_benchmarks(FLINK_1_20, &[]);
    for (name, part) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|it| it == name) {
            part(&cluster);
        }
    }
}

fn jars(cluster: &Cluster) {
    let ways =
        [("flinkup", Way::flinkup()), ("REST script", Way::RestScript), ("flink CLI", Way::Cli)];
    for (title, jar_megabytes) in [("A jar of 40 KB", 0), ("A jar of 100 MB", 100)] {
        compare(title, &Job::start(cluster, Shape { jar_megabytes, ..Shape::small() }), &ways, 5);
    }
}

/// Times flinkup's own steps between the savepoint and the submit, by when each request arrives.
fn own_steps(cluster: &Cluster) {
    let job = Job::start(cluster, Shape { jar_megabytes: 100, ..Shape::small() });
    let requests = Arc::new(Mutex::new(Vec::new()));
    let proxy = Proxy::start(&cluster.url, {
        let requests = requests.clone();
        move |request| {
            requests.lock().unwrap().push((request.path.clone(), Instant::now()));
            Reply::Forward
        }
    });
    let times = [(); 5].map(|()| {
        job.upgrade(&Way::Flinkup(json!({"cluster": {"url": proxy.url}}), &[]));
        let requests = std::mem::take(&mut *requests.lock().unwrap());
        let submit = requests.iter().rposition(|(path, _)| path.ends_with("/run")).unwrap();
        let last =
            |part| requests[..submit].iter().rfind(|(path, _)| path.contains(part)).unwrap().1;
        let all = [last("/savepoints/"), last("/status"), last("/overview"), requests[submit].1];
        [0, 1, 2].map(|step| (all[step + 1] - all[step]).as_micros() as u64)
    });
    println!("From the savepoint to the submit, with a jar of 100 MB\n| Step | Time |\n|---|---|");
    let steps = [
        "Read the savepoint's path, and record it",
        "See that the old job has ended, and record that",
        "List the jobs",
    ];
    for (step, title) in steps.into_iter().enumerate() {
        let micros = median(times.map(|it| it[step]).into());
        println!("| {title} | {:.1} ms |", micros as f64 / 1000.0);
    }
    println!();
}

fn slow_main(cluster: &Cluster) {
    let plain = Way::Flinkup(json!({"prepare-graph": "off"}), &[]);
    let ways =
        [("flinkup", Way::flinkup()), ("prepare-graph: off", plain), ("flink CLI", Way::Cli)];
    let slow = Shape { args: vec!["--main-ms".into(), "8000".into()], ..Shape::small() };
    compare("A main() of 8 s", &Job::start(cluster, slow), &[ways[0].clone(), ways[2].clone()], 3);
    let sql = Shape { traits: "counts-in-sql", ..Shape::small() };
    compare("A SQL query", &Job::start(cluster, sql), &ways, 3);
}

fn rocksdb(cluster: &Cluster) {
    let ways = [("format: auto", Way::with_format("auto")), ("flink CLI", Way::Cli)];
    compare("1 GB in RocksDB", &Job::start(cluster, Shape::rocksdb(1000)), &ways, 3);
}

fn from_checkpoint(cluster: &Cluster) {
    let ways = [
        ("--from-checkpoint", Way::Flinkup(json!({}), &["--from-checkpoint"])),
        ("REST script", Way::RestScriptFromCheckpoint),
    ];
    let mut shape = Shape::rocksdb(20);
    shape.config["execution.checkpointing.externalized-checkpoint-retention"] =
        json!("RETAIN_ON_CANCELLATION");
    // The script would fail if a periodic checkpoint came between its own and the cancel.
    shape.args = vec!["--checkpoint-ms".into(), "3000".into()];
    compare("20 MB in RocksDB", &Job::start(cluster, shape), &ways, 7);
}

/// Tries RocksDB's options for the transfer of files, and for a change of the parallelism.
fn rocksdb_options(cluster: &Cluster) {
    const THREADS: &str = "state.backend.rocksdb.checkpoint.transfer.thread.num";
    const INGEST: &str = "state.backend.rocksdb.use-ingest-db-restore-mode";
    const DELETE: &str = "state.backend.rocksdb.rescaling.use-delete-files-in-range";
    let job = Job::start(cluster, Shape::rocksdb(500));
    let upgrade = |config: &Value, parallelism: u32| {
        let to = json!({"config": config, "parallelism": parallelism});
        job.upgrade(&Way::Flinkup(json!({"savepoints": {"format": "auto"}, "to": to}), &[]))
    };
    println!(
        "500 MB in RocksDB, with a native savepoint\n| Option | Change | Pause |\n|---|---|---|"
    );
    for threads in ["1", "4", "16"] {
        // The old job writes the savepoint, so it needs the option too.
        let pauses = [(); 4].map(|()| upgrade(&json!({THREADS: threads}), 1).pause_ms);
        println!("| {threads} threads | none | {} ms |", median(pauses[1..].to_vec()));
    }
    for config in [json!({}), json!({INGEST: "true", DELETE: "true"})] {
        for (change, parallelism) in [("1 to 2", 2), ("2 to 1", 1)] {
            println!("| {config} | {change} | {} ms |", upgrade(&config, parallelism).pause_ms);
        }
    }
    println!();
}

/// Compares the estimate with the pause, for the job's first upgrade in each format. A job that is
/// quick to upgrade gets a second one too.
fn estimates(local: &Cluster) {
    let buckets = tempfile::tempdir().unwrap();
    let s3 = S3::start(buckets.path(), true);
    let remote = Cluster::for_benchmarks(FLINK_1_20, &s3.flink_settings());
    println!("| Storage | State | Format | Earlier runs | Estimate | Pause | Ratio | Parts |");
    println!("|---|---|---|---|---|---|---|---|");
    for (storage, cluster) in [("disk", local), ("S3", &remote)] {
        for megabytes in [10, 200, 2000] {
            let (name, mut shape) = (format!("state-{megabytes}"), Shape::rocksdb(megabytes));
            let folder = buckets.path().join(&name);
            fs::create_dir(&folder).unwrap();
            let bucket = Bucket { url: format!("s3://{name}"), endpoint: s3.url.clone(), folder };
            shape.bucket = (storage == "S3").then(|| bucket.clone());
            shape.args = vec!["--checkpoint-ms".into(), "300".into()];
            let job = Job::start(cluster, shape);
            let upgrades = if megabytes > 1000 { 2 } else { 4 };
            for format in ["canonical", "native"].into_iter().cycle().take(upgrades) {
                job.await_steady_checkpoints();
                let estimate = job.estimate(&json!({"savepoints": {"format": format}}));
                let Upgrade { pause_ms, summary } = job.upgrade(&Way::with_format(format));
                let (likely, runs) = (&estimate["likely_ms"], &estimate["earlier_runs"]);
                let ratio = pause_ms as f64 / likely.as_f64().unwrap();
                println!(
                    "| {storage} | {megabytes} MB | {format} | {runs} | {likely} ms | {pause_ms} ms \
                     | {ratio:.2} | {} |",
                    parts(&[summary])
                );
            }
            drop(job);
            fs::remove_dir_all(bucket.folder).unwrap();
        }
    }
    println!();
}

/// The ways take turns on one job, in an order that rotates. The first round warms up the JVMs.
fn compare(title: &str, job: &Job, ways: &[(&str, Way)], rounds: usize) {
    let mut upgrades = Vec::from_iter(ways.iter().map(|_| Vec::new()));
    for round in 0..=rounds {
        for way in (0..ways.len()).map(|turn| (round + turn) % ways.len()) {
            upgrades[way].extend(Some(job.upgrade(&ways[way].1)).filter(|_| round > 0));
        }
    }
    let pauses = |way: usize| Vec::from_iter(upgrades[way].iter().map(|it| it.pause_ms));
    println!("{title}\n| Way | Median pause | Range | Ratio of the first to it | Parts |");
    println!("|---|---|---|---|---|");
    for (way, (name, _)) in ways.iter().enumerate() {
        let (own, first) = (median(pauses(way)), median(pauses(0)));
        let [least, most] = [pauses(way).into_iter().min(), pauses(way).into_iter().max()];
        let (least, most, ratio) = (least.unwrap(), most.unwrap(), first as f64 / own as f64);
        let parts = parts(&Vec::from_iter(upgrades[way].iter().map(|it| it.summary.clone())));
        println!("| {name} | {own} ms | {least} to {most} ms | {ratio:.3} | {parts} |");
    }
    println!();
}

/// The median of each part of the downtime, as flinkup has reported it.
fn parts(summaries: &[Value]) -> String {
    let part = |name: &str| {
        let all = summaries.iter().map(|it| it["downtime_parts"][format!("{name}_ms")].as_u64());
        let ms = median(all.collect::<Option<_>>()?);
        (ms > 0).then(|| format!("{name} {ms}"))
    };
    Vec::from_iter(["savepoint", "cancel", "submit", "restore"].into_iter().filter_map(part))
        .join(", ")
}

fn median(mut values: Vec<u64>) -> u64 {
    values.sort_unstable();
    values[values.len() / 2]
}

/// Measures the longest gap in the output, with and without an upgrade.
fn blue_green(cluster: &Cluster) {
    let job = Job::start(cluster, Shape::small());
    let jar = job.jar("green", 0);
    let steady = wait_for("output", || Some(job.output()).filter(|it| it.records() > 5000));
    let keys = json!({"strategy": "blue-green", "blue-green": {"duplicates": "accept"}});
    succeed(&mut job.flinkup("upgrade", &jar, &keys));
    let output = job.await_output_of("green");
    assert_eq!(output.lost(), 0);
    println!(
        "Blue/green: the longest silence is {} ms, and {} ms before it. None lost, {} written twice\n",
        output.longest_silence_ms(steady.records()),
        steady.longest_silence_ms(0),
        output.duplicated()
    );
}

fn memory(cluster: &Cluster) {
    let job = Job::start(cluster, Shape::small());
    let mut upgrade = job.flinkup("upgrade", &job.jar("large", 500), &json!({}));
    let ended =
        upgrade.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap().wait4().unwrap();
    assert!(ended.status.success());
    let megabytes = ended.rusage.maxrss as f64 / 1e6;
    println!("Peak memory of an upgrade to a 500 MB jar: {megabytes:.1} MB\n");
}
