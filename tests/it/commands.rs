//! The arguments, variables and secrets that the job and the runbook's commands receive.

use std::fs;

use lab::wait_until;
use rustix::process::{Pid, test_kill_process};
use serde_json::json;

use crate::harness::{Project, Ran};

#[test]
fn arguments_reach_the_job_byte_for_byte_in_an_upgrade_and_a_rollback() {
    let project = Project::new();
    let usual = project.args(&[]);
    let typed = r##"
    - '{"a": [1, "b"]}'
    - it's "quoted", # and a comment
    - "a # b"
    - ""
    - |
      two
      lines
    - 1.10
    - 010
    - no
    - null
    - Outer$Inner $${literal} ${REGION}
    - "\tü "
"##;
    let items: String = usual.iter().map(|arg| format!("    - {arg}\n")).collect();
    let runbook = format!(
        "version: 1\njob: {}\ncluster: {{url: '{}'}}\nsavepoints: {{dir: my savepoints}}\n\
         validate: {{observe: 1s}}\nfrom:\n  jar: v1.jar\n  args: &args{typed}{items}\
         to: {{jar: v2.jar, args: *args}}\n",
        project.name, project.cluster.url,
    );
    project.start_by_hand(json!({}));
    fs::write(project.path("runbook.yaml"), runbook).unwrap();
    Ran::of(project.scripted(&["upgrade"]).env("REGION", "eu, west")).expect("done");
    project.expect("done", &["rollback"]);

    let output = project.prove("v1");
    let odd = [
        r#"{"a": [1, "b"]}"#,
        r#"it's "quoted","#,
        "a # b",
        "",
        "two\nlines\n",
        "1.10",
        "010",
        "no",
        "null",
        "Outer$Inner ${literal} eu, west",
        "\tü ",
    ];
    let expected = project.args(&odd);
    assert!(output.args_of("v2").contains(&expected), "{:?}", output.args_of("v2"));
    assert!(output.args_of("v1").contains(&expected), "{:?}", output.args_of("v1"));
}

#[test]
fn a_secret_reaches_the_job_but_not_the_output_or_the_journal() {
    const SECRET: &str = "hunter2 \"s3cret\"";
    let (mut project, _) = Project::running();
    project.script("leak", r#"echo "denied: $1"; exit 1"#);
    project.set(json!({
        "to": {"args": project.args(&["${secret:TOKEN}"]), "config": {"my.token": "${secret:TOKEN}"}},
        "hooks": {"on-success": [{"name": "leak", "run": ["./leak", "${secret:TOKEN}"]}]},
    }));
    let mut printed = String::new();
    let mut run = |line: &[&str], outcome| {
        let ran = Ran::of(project.scripted(line).env("TOKEN", SECRET)).expect(outcome);
        printed += &format!("{}{}", ran.stdout, ran.stderr);
        ran
    };
    project.v2_with("main-throws");
    run(&["upgrade"], "refused").found("new-graph", "fail", "no price list for *** --name");
    project.jar("v2.jar", lab::Jar::named("v2"));
    run(&["plan"], "done");
    run(&["upgrade"], "done").found("on-success", "warn", "denied: ***");
    run(&["status"], "done");
    run(&["history"], "done");
    project.await_output_of("v2");
    assert_eq!(project.output().args_of("v2")[0][0], SECRET);

    project.expect("done", &["rollback"]);
    printed.extend(project.stored("runs").iter().map(|run| fs::read_to_string(run).unwrap()));
    assert!(
        printed.contains("${secret:TOKEN}")
            && !printed.contains("hunter2")
            && !printed.contains("s3cret")
    );
}

#[test]
fn hooks_run_in_order_and_receive_the_variables_of_the_run() {
    let (mut project, old) = Project::running();
    project.script(
        "log",
        r#"echo "$1|$2|$FLINKUP_RUN|$FLINKUP_URL|$FLINKUP_OLD_JOB_ID|$FLINKUP_NEW_JOB_ID|$FLINKUP_SAVEPOINT" >> hooks.log"#,
    );
    let hook = |name| json!([{"name": name, "run": ["./log", name, "$(touch x); ${run:job-id}"]}]);
    let hooks = ["before-stop", "after-start", "on-success", "on-rollback"];
    let hooks: serde_json::Map<_, _> =
        hooks.into_iter().map(|name| (name.into(), hook(name))).collect();
    project.set(json!({"hooks": hooks, "validate": {"commands": hook("validate")}}));
    // flinkup runs in another folder here. Paths are still relative to the runbook's folder.
    let mut command = crate::harness::flinkup(&project.path("switches"));
    let upgrade =
        Ran::of(command.args(["upgrade", "../runbook.yaml", "-y", "-o", "json"])).expect("done");
    let rollback = project.expect("done", &["rollback"]);

    let (url, new, savepoint) =
        (&project.cluster.url, upgrade.text("job_id"), upgrade.text("savepoint"));
    let line = |name, ran: &Ran, old: &str, savepoint: &str| {
        let (run, new) = (ran.text("run"), ran.text("job_id"));
        format!("{name}|$(touch x); {new}|{run}|{url}|{old}|{new}|{savepoint}\n")
    };
    let expected = [
        line("before-stop", &upgrade, &old, ""),
        line("after-start", &upgrade, &old, &savepoint),
        line("validate", &upgrade, &old, &savepoint),
        line("on-success", &upgrade, &old, &savepoint),
        line("on-rollback", &rollback, &new, &savepoint),
    ];
    assert_eq!(fs::read_to_string(project.path("hooks.log")).unwrap(), expected.concat());
}

#[test]
fn a_failed_hook_refuses_before_the_stop_and_rolls_back_after_it() {
    let (mut project, old) = Project::running();
    let hook = |program| json!([{"name": "gate", "run": [program]}]);
    project.set(json!({"hooks": {"before-stop": hook("./typo")}}));
    project.expect("refused", &["upgrade"]).found("commands-ready", "fail", "`./typo` is missing");
    project.set(json!({"hooks": {"before-stop": hook("false")}}));
    project.expect("refused", &["upgrade"]).found("before-stop", "fail", "exit status 1");
    project.assert_untouched(&old);

    project.set(json!({"hooks": {"before-stop": null, "after-start": hook("false"), "on-rollback": hook("false")}}));
    let upgrade = project.expect("rolled-back", &["upgrade"]);
    upgrade.found("after-start", "fail", "exit status 1");
    let last = upgrade.json["rollback_checks"].as_array().unwrap().last().unwrap();
    assert_eq!((&last["id"], &last["verdict"]), (&json!("on-rollback"), &json!("warn")));
    project.prove("v1");
}

#[test]
fn a_command_that_times_out_is_killed_and_the_job_keeps_running() {
    let (mut project, _) = Project::running();
    project.script("hang", "[ -e child ] && exit 0; sleep 600 & echo $! > child; wait");
    project.set(
        json!({"validate": {"commands": [{"name": "hang", "run": ["./hang"], "timeout": "3s"}]}}),
    );
    let upgrade = project.expect("needs-attention", &["upgrade"]);
    upgrade.found("command", "inconclusive", "no result within 3 s");
    assert_eq!(project.live_jobs(), [upgrade.text("job_id")]);

    let child = fs::read_to_string(project.path("child")).unwrap().trim().to_owned();
    // In a container, there may be no process that reaps the child.
    let is_zombie =
        || fs::read_to_string(format!("/proc/{child}/stat")).is_ok_and(|stat| stat.contains(") Z"));
    let pid = Pid::from_raw(child.parse().unwrap()).unwrap();
    wait_until("the command's child to end", || test_kill_process(pid).is_err() || is_zombie());
    project.expect("done", &["upgrade"]).found("command", "pass", "");
}
