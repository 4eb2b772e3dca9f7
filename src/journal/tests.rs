use std::fs;
use std::time::Duration;

use jiff::Timestamp;
use tempfile::TempDir;

use super::store::folder_name;
use super::*;
use crate::base::{JobId, RunId, TriggerId};
use crate::flink::{SavepointMode, SavepointRequest};
use crate::runbook::{ClaimMode, Selector};

fn store() -> (TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(folder.path(), "orders");
    (folder, store)
}

fn build(name: &str) -> Build {
    let jar = Jar { path: name.into(), sha256: name.to_owned(), bytes: 1 };
    Build { jar, options: Default::default(), parallelism: 1 }
}

/// Records a whole run that replaces the running job with `to`.
fn record(store: &Store, kind: Kind, to: &str, undoes: Option<&RunId>) -> RunId {
    let (old, new) = (JobId::random(), JobId::random());
    let plan = Plan {
        cluster: "http://flink".into(),
        selector: Selector::Name("orders".into()),
        bystanders: Vec::new(),
        savepoints: Default::default(),
        limits: Default::default(),
        commands: Vec::new(),
        accepted: Default::default(),
        sinks: Default::default(),
        on_failure: Default::default(),
        dropped_on_return: Vec::new(),
        undoes: undoes.cloned(),
    };
    let (mode, directory) = (SavepointMode::Stop, "/sp".to_owned());
    let end = End::Savepoint { mode, directory: directory.clone() };
    let course = Course {
        old: Some(Outgoing { job: old.clone(), build: None, end, timeout: Duration::from_secs(1) }),
        new: Some(Incoming {
            job: new.clone(),
            is_contested: false,
            build: build(to),
            origin: Origin::Stop,
            claim_mode: ClaimMode::NoClaim,
            expected_size: None,
            inheritance: Default::default(),
            replays: None,
        }),
        crossing: None,
    };
    let (trigger, format) = (TriggerId::random(), Default::default());
    let history = store.history().unwrap();
    // The clock runs backwards, as it may between two machines.
    let id = RunId::new(Timestamp::from_second(1000 - history.runs().len() as i64).unwrap());
    let journal = store.begin(id.clone(), kind, "test", &history).unwrap();
    for record in [
        Record::Planned { plan: plan.into(), course: course.into() },
        Record::WillSavepoint {
            request: SavepointRequest { job: old, trigger, directory, format, mode },
        },
        Record::WillSubmit { job: new },
        Record::Saved { path: "/sp/1".into() },
        Record::Stopped,
        Record::Submitted,
        Record::Ended { outcome: Outcome::Done, message: String::new() },
    ] {
        journal.write(record).unwrap();
    }
    id
}

#[test]
fn a_journal_cut_at_any_byte_opens_at_its_last_whole_record() {
    let (_folder, store) = store();
    let id = record(&store, Kind::Upgrade, "v2", None);
    let whole = fs::read(store.run_path(&id)).unwrap();
    let header = whole.iter().position(|&byte| byte == b'\n').unwrap() + 1;
    for length in header..=whole.len() {
        fs::write(store.run_path(&id), &whole[..length]).unwrap();
        let records = whole[header..length].iter().filter(|&&byte| byte == b'\n').count();
        let history = store.history().unwrap();
        let run = &history.runs()[0];
        assert_eq!(history.unfinished().is_some(), (1..7).contains(&records));
        assert_eq!(run.is_in_mid_air(), (2..6).contains(&records));
        assert_eq!(run.leg().unsettled().is_some(), (3..6).contains(&records));
        assert_eq!(run.savepoint().is_some(), records >= 4);
    }
}

#[test]
fn writing_goes_on_after_a_torn_record() {
    let (_folder, store) = store();
    let id = record(&store, Kind::Upgrade, "v2", None);
    let whole = fs::read(store.run_path(&id)).unwrap();
    fs::write(store.run_path(&id), &whole[..whole.len() - 1]).unwrap();
    let ended = Record::Ended { outcome: Outcome::Error, message: String::new() };
    store.reopen(&id).unwrap().write(ended).unwrap();
    assert_eq!(store.history().unwrap().runs()[0].outcome(), Some(Outcome::Error));
}

#[test]
fn a_journal_saved_on_windows_opens() {
    let (_folder, store) = store();
    let path = store.run_path(&record(&store, Kind::Upgrade, "v2", None));
    fs::write(&path, fs::read_to_string(&path).unwrap().replace('\n', "\r\n\r\n")).unwrap();
    assert_eq!(store.history().unwrap().runs()[0].outcome(), Some(Outcome::Done));
}

#[test]
fn a_damaged_or_newer_journal_is_named_and_never_skipped() {
    let (_folder, store) = store();
    let path = store.run_path(&record(&store, Kind::Upgrade, "v2", None));
    let text = fs::read_to_string(&path).unwrap();
    let message = |from, to| {
        fs::write(&path, text.replace(from, to)).unwrap();
        store.history().err().unwrap().message
    };
    assert!(message("will-submit", "will-\0").ends_with(".jsonl:4: this journal is damaged"));
    assert!(message(r#""format":1"#, r#""format":2"#).contains("has format 2"));
}

#[test]
fn going_back_before_an_upgrade_undoes_the_later_ones_too() {
    let (_folder, store) = store();
    let [first, second, _] = ["v2", "v3", "v4"].map(|to| record(&store, Kind::Upgrade, to, None));
    let rollback = record(&store, Kind::Rollback, "v2", Some(&second));
    let history = store.history().unwrap();
    assert_eq!(history.last_standing_upgrade().unwrap().id, first);
    let undoing = ["v2", "v3", "v4"].map(|to| history.rolled_back(&build(to)).map(|run| &run.id));
    assert_eq!(undoing, [None, Some(&rollback), Some(&rollback)]);

    record(&store, Kind::Upgrade, "v4", None);
    assert!(store.history().unwrap().rolled_back(&build("v4")).is_none());
}

#[test]
fn the_lock_has_one_holder_until_it_is_dropped() {
    let (_folder, store) = store();
    let lock = store.lock("first").unwrap().ok().unwrap();
    assert!(store.lock("second").unwrap().err().unwrap().starts_with("first (process "));
    assert!(store.holder().is_some());
    drop(lock);
    assert_eq!(store.holder(), None);
}

#[test]
fn each_name_has_a_folder_of_its_own_inside_the_state() {
    let long = "x".repeat(500);
    let names = ["orders", "Orders", "or/ders", "or_ders", "..", ".", "../x", "-rf", "ü", &long];
    let folders = names.map(folder_name);
    assert_eq!(folders[0], "orders");
    for (at, folder) in folders.iter().enumerate() {
        assert!(!folder.contains('/') && !folder.starts_with(['.', '-']) && folder.len() < 100);
        assert!(!folders[..at].iter().any(|other| other.eq_ignore_ascii_case(folder)), "{folder}");
    }
}

#[test]
fn a_jar_that_changes_after_it_was_read_is_not_kept() {
    let (folder, store) = store();
    let path = folder.path().join("app.jar");
    fs::write(&path, "one").unwrap();
    let jar = Jar::read(&path, None).unwrap();
    fs::write(&path, "two").unwrap();
    assert!(store.keep_jar(&jar).is_err());

    fs::write(&path, "one").unwrap();
    let kept = store.keep_jar(&jar).unwrap();
    fs::write(&path, "two").unwrap();
    assert_eq!(fs::read(store.find_jar(&jar).unwrap()).unwrap(), fs::read(kept).unwrap());
}
