//! What a person sees and types, and what a log gets.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::{Arc, Mutex};

use lab::{wait_for, wait_until};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::harness::{Project, Ran};

/// flinkup on a pseudo-terminal.
struct Terminal {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    fn run(project: &Project, line: &[&str]) -> Self {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let side =
            || rustix::fs::open(ptsname(&master, []).unwrap(), flags, Mode::empty()).unwrap();
        let mut command = project.command(line);
        let child = command
            .env("TERM", "xterm")
            .stdin(side())
            .stdout(side())
            .stderr(side())
            .spawn()
            .unwrap();

        let keyboard = File::from(master);
        let screen = Arc::<Mutex<Vec<u8>>>::default();
        let (mut reader, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                shown.lock().unwrap().extend(&buffer[..count]);
            }
        });
        Self { child, keyboard, screen }
    }

    /// Waits for `text`, and returns all that has been shown, without its colours.
    fn shows(&self, text: &str) -> String {
        wait_for(text, || {
            let raw = String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned();
            Some(console::strip_ansi_codes(&raw).into_owned()).filter(|shown| shown.contains(text))
        })
    }

    fn answer(&mut self, keys: &str) -> Option<i32> {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        wait_until("flinkup to end", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_person_sees_the_plan_and_only_yes_goes_ahead() {
    let (project, old) = Project::running();
    // These keys are Enter alone, a word other than yes, and Ctrl-D.
    Terminal::run(&project, &["plan", "--verbose"]).shows("pass     job-found");
    for keys in ["\n", "yesterday\n", "\x04"] {
        let mut terminal = Terminal::run(&project, &["upgrade"]);
        assert!(terminal.shows("Go ahead with the upgrade? [y/N]").contains("2. Stop job"));
        assert_eq!(terminal.answer(keys), Some(1));
        project.assert_untouched(&old);
    }
    let mut terminal = Terminal::run(&project, &["upgrade"]);
    let shown = terminal.shows("[y/N]");
    assert!(shown.contains("checks passed") && !shown.contains("job-found"), "{shown}");
    let (_, above_prompt) = shown.split_once("could not be carried out:").unwrap();
    assert!(
        above_prompt.contains("warn     savepoint-dir") && !above_prompt.contains("2. Stop job")
    );
    assert_eq!(terminal.answer("y\n"), Some(0));
    let screen = terminal.shows("roll back   flinkup rollback runbook.yaml");
    for part in [
        "✓ Stop job",
        "✓ Start v2.jar",
        "done: upgraded to v2.jar",
        "savepoint   file:/",
        "downtime",
    ] {
        assert!(screen.contains(part), "no `{part}` in:\n{screen}");
    }
}

#[test]
fn a_log_gets_plain_timestamped_lines() {
    let (mut project, _) = Project::running();
    project.sneak_in_a_changed_uid();
    let ran = Ran::of(&mut project.command(&["upgrade", "--yes"]));
    assert_eq!(ran.code, Some(3));

    let folder = project.path("").display().to_string();
    let mut settings = insta::Settings::clone_current();
    for (pattern, stand_in) in [
        (regex::escape(&folder).as_str(), "/DIR/"),
        (&project.name, "orders"),
        (r"(?m)^\d{4}-\d\d-\d\dT[\d:.]+Z ", "TIME "),
        (r"\d{8}-\d{6}-[0-9a-f]{6}", "RUN"),
        (r"savepoint-[0-9a-f]{6}-[0-9a-f]{12}", "SAVEPOINT"),
        (r"(sha256|the id|[Jj]ob +) ?[0-9a-f]{8,32}", "$1 ID"),
        (r"127.0.0.1:\d+", "HOST"),
        (r"[\d.]+ (ms|s|KiB)\b", "N"),
        // Whether Flink has collected that metric yet depends on the moment.
        (r"(pass +backpressure +)[^\n]+", "${1}FIGURES"),
        (r"\d+ (free|checkpoints? completed)", "N"),
        (r"(checkpoint|savepoint|operator-state ) \d+", "$1 N"),
        (r"TIME [^\n]+: [^\n]+ of N\n", ""),
    ] {
        settings.add_filter(pattern, stand_in);
    }
    settings.bind(|| {
        insta::assert_snapshot!(format!("--- stderr\n{}--- stdout\n{}", ran.stderr, ran.stdout))
    });
}
