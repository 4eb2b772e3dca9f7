//! The acceptance report, from the journal alone.

use std::fs;

use lab::FLINK_1_20;
use serde_json::{Value, json};

use crate::harness::{FRESH, Project, QUICK, Ran};

/// Text with an HTML tag, a table cell separator, a link and a terminal escape sequence.
const HOSTILE: &str = "<script>x</script> | [a](b) ]]> \u{1b}[2J";

fn report(project: &Project, flags: &[&str]) -> Ran {
    let ran = Ran::of(&mut project.command(&[&["report"], flags].concat()));
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
    ran
}

fn line<'a>(report: &'a Value, section: &str, label: &str) -> &'a Value {
    let sections = report["sections"].as_array().unwrap();
    let lines =
        sections.iter().find(|it| it["title"] == section).unwrap()["lines"].as_array().unwrap();
    lines
        .iter()
        .find(|it| it["label"] == label)
        .unwrap_or_else(|| panic!("no {label} in {lines:#?}"))
}

#[test]
fn each_line_cites_its_journal_record_or_says_that_it_was_not_measured() {
    let mut project = Project::on(FLINK_1_20, &[QUICK, FRESH]);
    project.add_rehearsal();
    project.add_diff();
    project.set(
        json!({"validate": {"performance": {"min-throughput": "0.1x", "max-state-size": "1MiB"}}}),
    );
    let job = project.submit_by_hand(json!({}));
    project.await_full_checkpoint(&job);
    let upgrade = project.expect("done", &["upgrade"]);
    project.set(json!({"cluster": null, "from": null, "to": null}));

    let whole = report(&project, &["--format", "json"]).json;
    let savepoint = line(&whole, "Rollback", "Savepoint");
    assert_eq!(savepoint["values"][0], upgrade.json["savepoint"]);
    for (section, label, record) in [
        ("Rollback", "Savepoint", "saved"),
        ("Rollback", "Old jar", "planned"),
        ("Correctness", "Differences", "compared"),
        ("Recovery", "Time to recover", "drilled"),
        ("State", "Operator count", "measured"),
    ] {
        let evidence = &line(&whole, section, label)["evidence"][0];
        let file =
            project.runs_folder().join(format!("{}.jsonl", evidence["run"].as_str().unwrap()));
        let journal = fs::read_to_string(file).unwrap();
        let cited = journal.lines().nth(evidence["line"].as_u64().unwrap() as usize - 1).unwrap();
        assert_eq!(serde_json::from_str::<Value>(cited).unwrap()["record"], record);
    }
    assert_eq!(line(&whole, "Performance", "Throughput")["verdict"], "pass");
    assert_eq!(line(&whole, "Recovery", "Lost")["values"], json!(["0 keys"]));
    assert!(report(&project, &[]).stdout.contains("| Input is retained | not measured |"));
    assert!(report(&project, &["--format", "junit"]).stdout.contains(r#"failures="0" errors="0""#));
    let rehearsal = report(&project, &["--format", "json", "--run", &upgrade.text("rehearsal")]);
    assert_eq!(rehearsal.json["kind"], "rehearsal");
}

#[test]
fn names_and_errors_are_escaped_in_every_format() {
    let (mut project, _) = Project::running();
    project.script("check", &format!("echo '{HOSTILE}'; exit 1"));
    project.set(json!({
        "name": "<b>orders</b>",
        "validate": {"commands": [{"name": "<i>totals", "run": ["./check"]}], "observe": "0s"},
    }));
    project.expect("rolled-back", &["upgrade"]);
    let [markdown, html, junit] =
        ["md", "html", "junit"].map(|it| report(&project, &["--format", it]).stdout);
    assert!(markdown.contains(r"\<script\>x\</script\> \| \[a\](b)"), "{markdown}");
    for page in [&html, &junit] {
        assert!(page.contains("&lt;script&gt;") && page.contains("&lt;b&gt;orders"), "{page}");
        assert!(["<script", "<b>", "<i>", "]]>"].iter().all(|tag| !page.contains(tag)), "{page}");
    }
    assert!(junit.contains("<failure") && html.contains("Rollback: start"));
    let json = report(&project, &["--format", "json"]).json;
    let timeline = json["timeline"].as_array().unwrap();
    assert!(timeline.iter().any(|step| step["title"] == "Way back: start"), "{timeline:?}");
    assert!([markdown, html, junit].iter().all(|text| !text.contains('\x1b')));
}

#[test]
#[ignore = "exhaustive, and too slow for CI"]
fn a_job_that_misses_a_performance_limit_is_rolled_back() {
    let mut project = Project::on(FLINK_1_20, &[QUICK, FRESH]);
    project.start_by_hand(json!({}));
    project.set(json!({"validate": {"performance": {"min-throughput": "5x"}}}));
    project.expect("rolled-back", &["upgrade"]).found("performance", "fail", "5 times");
}
