//! Measures reading a large savepoint and planning an upgrade, and compares each with Flink's own
//! tool for the task.
//!
//! Run it with `cargo bench`. docs/benchmarks.md describes the method.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use lab::{Cluster, FLINK_1_20, Jar, flinks_reader};
use serde_json::json;
use wait4::Wait4;

const ROUNDS: usize = 9;

fn main() {
    let cluster = Cluster::for_benchmarks(FLINK_1_20, &[]);
    let folder = cluster.folder();
    for name in ["v1", "v2"] {
        Jar::named(name).write(FLINK_1_20, &folder.join(format!("{name}.jar")));
    }
    println!(
        "| Task | Way | Median time | Peak memory | flinkup's ratio of time |\n|---|---|---|---|---|"
    );
    plan(&cluster, folder);
    inspect(&cluster, folder);
}

fn plan(cluster: &Cluster, folder: &Path) {
    let args = ["--out", "planned"];
    let job =
        cluster.submit(&folder.join("v1.jar"), json!({"programArgsList": args, "parallelism": 2}));
    cluster.await_checkpoint(&job);
    let runbook = json!({
        "version": 1,
        "job": "orders",
        "cluster": {"url": cluster.url},
        "savepoints": {"dir": "savepoints"},
        "from": {"jar": "v1.jar", "args": args},
        "to": {"jar": "v2.jar", "args": args},
    });
    fs::write(folder.join("runbook.yaml"), runbook.to_string()).unwrap();
    // No cache can be created under a file, so each of those plans makes its own dry start.
    for (task, cache) in [("Plan a new build", "runbook.yaml"), ("Plan it again", "cache")] {
        let (mut plan, mut info) =
            (flinkup("plan", &folder.join("runbook.yaml")), cluster.client());
        plan.env("XDG_CACHE_HOME", folder.join(cache));
        info.arg("info").arg(folder.join("v2.jar")).args(args);
        compare(task, plan, ("`flink info`", info));
    }
    cluster.cancel(&job);
}

fn inspect(cluster: &Cluster, folder: &Path) {
    let args = ["--out", "large", "--checkpoint-ms", "3600000", "--state-bytes", "1000000000"];
    let config = json!({"state.backend.type": "rocksdb"});
    let request = json!({"programArgsList": args, "parallelism": 1, "flinkConfiguration": config});
    let job = cluster.submit(&folder.join("v1.jar"), request);
    cluster.await_running(&job);
    let size = |path: &Path| -> u64 {
        fs::read_dir(path).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
    };
    // Each key gets its part of the state when its first record arrives.
    let savepoint = lab::wait_for("all of the state", || {
        let path =
            cluster.savepoint(&job, folder.join("savepoints").to_str().unwrap(), "CANONICAL");
        Some(path.replacen("file:", "", 1)).filter(|path| size(Path::new(path)) >= 1_000_000_000)
    });
    cluster.cancel(&job);
    let mut flinks = flinks_reader(FLINK_1_20, folder);
    flinks.arg(&savepoint);
    compare(
        "Read a 1 GB savepoint",
        flinkup("inspect", Path::new(&savepoint)),
        ("Flink's reader", flinks),
    );
}

fn flinkup(verb: &str, path: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_flinkup"));
    command.arg(verb).arg(path);
    command
}

/// The two commands take turns. The first round only warms up the caches.
fn compare(task: &str, ours: Command, peer: (&str, Command)) {
    let mut ways = [("flinkup", ours), peer].map(|(name, command)| (name, command, Vec::new(), 0));
    for round in 0..=ROUNDS {
        for (_, command, times, peak) in &mut ways {
            let began = Instant::now();
            let ended = command
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap()
                .wait4()
                .unwrap();
            assert!(ended.status.success(), "{command:?}");
            times.extend((round > 0).then(|| began.elapsed().as_secs_f64() * 1000.0));
            *peak = ended.rusage.maxrss.max(*peak);
        }
    }
    let medians = ways.map(|(name, _, mut times, peak)| {
        times.sort_by(f64::total_cmp);
        (name, times[ROUNDS / 2], peak as f64 / 1e6)
    });
    for (name, median, megabytes) in medians {
        let ratio = medians[0].1 / median;
        println!("| {task} | {name} | {median:.0} ms | {megabytes:.0} MB | {ratio:.3} |");
    }
}
