//! Compares `inspect` with Flink's own reader, on every kind of snapshot that the lab can produce.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use lab::{FLINK_2_0, flinks_reader};
use serde_json::{Map, Value, json};

use crate::harness::{CHANGELOG, Project, QUICK, RETAINED, Ran, flinkup, on_disk, on_each_version};

fn inspect(folder: &Path) -> Ran {
    Ran::of(flinkup(folder).args(["inspect", ".", "--output", "json"]))
}

/// A canonical savepoint, a native one and a retained checkpoint of a job with these options.
fn snapshots(project: &Project, mut config: Value) -> Vec<PathBuf> {
    config[RETAINED.0] = json!(RETAINED.1);
    let job = project.start_by_hand(json!({"flinkConfiguration": config}));
    project.await_full_checkpoint(&job);
    let directory = project.path("savepoints").display().to_string();
    let savepoints = ["CANONICAL", "NATIVE"]
        .map(|format| on_disk(&project.cluster.savepoint(&job, &directory, format)).to_owned());
    project.cluster.cancel(&job);
    let retained = lab::wait_for("one retained checkpoint", || {
        let folders =
            fs::read_dir(project.cluster.folder().join("checkpoints").join(&job)).unwrap();
        let mut whole: Vec<_> = folders.map(|entry| entry.unwrap().path()).collect();
        whole.retain(|folder| folder.join("_metadata").exists());
        whole.pop().filter(|_| whole.is_empty())
    });
    savepoints.into_iter().chain([retained]).collect()
}

/// The simple name of each snapshot's class, as far down as Flink's reader shows them.
fn flatten(serializer: &Value) -> Vec<String> {
    let own = match serializer["kind"].as_str() {
        None => return Vec::new(),
        Some("other") => {
            serializer["snapshot"].as_str().unwrap().rsplit(['.', '$']).next().unwrap().into()
        }
        Some(kind) => format!("{}{}SerializerSnapshot", kind[..1].to_uppercase(), &kind[1..]),
    };
    let nested = serializer["nested"].as_array().into_iter().flatten().flat_map(flatten);
    [own].into_iter().chain(nested).collect()
}

fn in_the_oracle_s_terms(ours: &Value) -> Value {
    let operators = ours["operators"].as_array().unwrap().iter().map(|operator| {
        let states = operator["states"].as_array().unwrap().iter().map(|state| {
            (state["name"].as_str().unwrap().to_owned(), json!(flatten(&state["serializer"])))
        });
        let bytes = ["bytes", "in_flight_bytes"].map(|part| operator[part].as_u64().unwrap());
        let facts = json!({
            "parallelism": operator["parallelism"],
            "max_parallelism": operator["max_parallelism"],
            "bytes": bytes[0] + bytes[1],
            "key": flatten(&operator["key"]),
            "states": states.collect::<Map<_, _>>(),
        });
        (operator["id"].as_str().unwrap().to_owned(), facts)
    });
    Value::Object(operators.collect())
}

/// Asserts that both readers agree, and returns the output of `inspect` for each folder.
fn compare(project: &Project, folders: &[PathBuf]) -> Vec<Value> {
    let flinks =
        flinks_reader(project.cluster.version, &project.path("")).args(folders).output().unwrap();
    assert!(flinks.status.success(), "{}", String::from_utf8_lossy(&flinks.stderr));
    let lines: Vec<_> = flinks.stdout.split_inclusive(|byte| *byte == b'\n').collect();
    assert_eq!(lines.len(), folders.len());
    let each = folders.iter().zip(lines).map(|(folder, line)| {
        crate::damage::survives(&fs::read(folder.join("_metadata")).unwrap());
        let ours = inspect(folder).expect("done").json;
        let theirs: Value = serde_json::from_slice(line).unwrap();
        assert_eq!(in_the_oracle_s_terms(&ours), theirs, "{}", folder.display());
        ours
    });
    each.collect()
}

fn every_backend_and_format_reads_as_flink_reads_it(mut project: Project) {
    project.v1_with("audit carts prices");
    // With this size, the state of `count` goes to files. Other state stays inside `_metadata`.
    project.set_args(&["--state-bytes", "200000"]);
    let compressed = "execution.checkpointing.snapshot-compression";
    let configs = [
        json!({}),
        json!({"state.storage.fs.memory-threshold": "0", compressed: "true"}),
        json!({"state.backend.type": "rocksdb", "state.backend.incremental": "true"}),
    ];
    let folders: Vec<_> =
        configs.into_iter().flat_map(|config| snapshots(&project, config)).collect();
    let read = compare(&project, &folders);
    let seen =
        read.iter().map(|ours| json!([ours["kind"], ours["operators"][0]["layout"]]).to_string());
    let expected = [
        r#"["checkpoint","heap"]"#,
        r#"["checkpoint","rocksdb"]"#,
        r#"["savepoint","canonical"]"#,
        r#"["savepoint","heap"]"#,
        r#"["savepoint","rocksdb"]"#,
    ];
    assert_eq!(Vec::from_iter(seen.collect::<BTreeSet<_>>()), expected);
}

on_each_version!(&[crate::harness::QUICK];; every_backend_and_format_reads_as_flink_reads_it);

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn format_5_reads_as_flink_reads_it() {
    let project = Project::on(FLINK_2_0, &[QUICK]);
    project.v1_with("audit carts kryo");
    for ours in compare(&project, &snapshots(&project, json!({}))) {
        assert_eq!(ours["format_version"], 5);
        assert!(ours["operators"].as_array().unwrap().iter().any(|op| op["uid"] == "audit"));
    }
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn in_flight_records_changelogs_and_merged_files_read_as_flink_reads_them() {
    for version in [lab::FLINK_1_20, lab::FLINK_2_3] {
        let mut project = Project::on(version, &[QUICK, CHANGELOG[0], CHANGELOG[1]]);
        project.v1_with("audit slow");
        project.set_args(&["--bounded-source", "yes"]);
        let config = json!({
            "execution.checkpointing.unaligned.enabled": "true",
            "execution.checkpointing.file-merging.enabled": "true",
            "state.storage.fs.memory-threshold": "0",
        });
        let unaligned = snapshots(&project, config);
        project.v1_with("audit");
        let changelog = snapshots(&project, json!({"state.backend.changelog.enabled": "true"}));
        let read = compare(&project, &[unaligned, changelog].concat());
        let operators = read[2]["operators"].as_array().unwrap();
        assert!(operators.iter().any(|operator| operator["in_flight_bytes"].as_u64() > Some(0)));
        assert!(operators.iter().any(|operator| operator["is_finished"] == true));
    }
}

#[test]
fn the_table_shows_operators_and_states_and_a_damaged_file_is_named() {
    let mut project = Project::on(lab::FLINK_2_3, &[QUICK]);
    project.v1_with("audit carts");
    project.set_args(&["--state-bytes", "200000"]);
    let folder = snapshots(&project, json!({})).remove(0);
    let table = Ran::of(flinkup(&folder).args(["inspect", "_metadata"])).stdout;
    let words = table.split_whitespace().collect::<Vec<_>>().join(" ");
    for row in [
        "format version 6, of Flink 2.x layout canonical",
        "b71731f1c0df9c3076c4a455334d0ad6 count count 2/128",
        "13aadfaaeea8aec62297c2374b57edaa pace pace 1/128 - -",
        "window window-contents aggregating Long, for each TimeWindow",
        "carts cart value Pojo(carts.Cart)",
        "audit rules broadcast String to Long",
    ] {
        assert!(words.contains(row), "no `{row}` in:\n{table}");
    }

    let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let state = files.filter(|file| !file.ends_with("_metadata")).min().unwrap();
    fs::File::options().write(true).open(&state).unwrap().set_len(5000).unwrap();
    inspect(&folder).expect("error").said("is cut short, at 5000 of");
    fs::remove_file(&state).unwrap();
    let partial = inspect(&folder).expect("error");
    assert!(partial.said("it does not exist").json["operators"].is_array());
}
