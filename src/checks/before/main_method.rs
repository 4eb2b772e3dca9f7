//! Checks what a build's `main()` does besides building a job graph, and whether it is safe to run.

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::{EffectiveOptions, MainRun, Metaspace};
use crate::runbook::ClaimMode;

/// The first planning of a SQL job uses about this much metaspace.
const METASPACE_NEEDED: u64 = 48 << 20;

/// Without the launcher, nothing prevents a `main()` from shutting down or blocking the JobManager.
pub fn launcher_unavailable(cause: &str) -> Finding {
    Check::Launcher
        .fail(format!(
            "flinkup's launcher, which wraps the job's main(), cannot run on this cluster: {cause}"
        ))
        .hint(
            "to let Flink run main() directly, add `launcher` to the runbook's `accept` section. \
             A System.exit() in main() then shuts the JobManager down",
        )
}

/// `used` includes classes that the next full garbage collection would unload.
pub fn metaspace(Metaspace { used, limit }: Metaspace) -> Finding {
    let [left, needed] = [limit.saturating_sub(used), METASPACE_NEEDED];
    let message = format!(
        "the JobManager's metaspace has {} of {} left (needed: {})",
        words::size(left),
        words::size(limit),
        words::size(needed)
    );
    if left >= needed {
        return Check::Metaspace.pass(message);
    }
    Check::Metaspace
        .warn(format!(
            "{message}. Each run of a main() loads the build's classes into the metaspace"
        ))
        .hint(
            "raise `jobmanager.memory.jvm-metaspace.size`, or set the runbook's `flink-home` so \
             that flinkup builds job graphs on this machine",
        )
}

/// Returns `None` if `main()` executed one job and then ended.
pub fn single_job(jar: &str, main: &MainRun) -> Option<Finding> {
    let finding = match &main.jobs[..] {
        [first, second, ..] => Check::SingleJob
            .fail(format!(
                "{jar} starts a second job, `{second}`, after `{first}`. flinkup would start only \
                 the first"
            ))
            .hint("give each job an entry class and a runbook of its own")
            .hint("in SQL, put all INSERT statements in one statement set"),
        _ if !main.has_ended => Check::SingleJob.warn(format!(
            "the main() of {jar} keeps running after execute(). flinkup ends main(), so any job \
             that it would start later is not started"
        )),
        _ => return None,
    };
    Some(finding.about(jar))
}

/// `is_enforced` is true if the launcher starts the job, and so overrides what `main()` sets with
/// flinkup's settings. Returns `None` if `main()` sets nothing that differs from those settings.
pub fn restore_settings(
    jar: &str,
    options: &EffectiveOptions,
    claim_mode: ClaimMode,
    is_enforced: bool,
) -> Option<Finding> {
    let is_harmless = |value: &str| {
        [claim_mode.in_flink(), "false"].iter().any(|own| own.eq_ignore_ascii_case(value))
    };
    let own = options.restore.iter().filter(|(_, value)| !is_harmless(value));
    let own: Vec<_> = own.map(|(key, value)| format!("{key}: {value}")).collect();
    let message = format!("the main() of {jar} sets {}", words::quoted(&own));
    let finding = match is_enforced {
        _ if own.is_empty() => return None,
        true => Check::RestoreSettings
            .warn(format!("{message}, but flinkup overrides that with its own restore settings")),
        false => Check::RestoreSettings
            .fail(format!(
                "{message}. On this kind of cluster, the job's own setting would override \
                 flinkup's restore settings"
            ))
            .hint(
                "remove that setting from the job's code, so that the tool that starts the job can \
                 choose it",
            ),
    };
    Some(finding.about(jar))
}

/// A Python program can also be started through Flink's own driver, as if that were the job's jar.
pub fn python_driver(entry_class: &str) -> Option<Finding> {
    (entry_class == crate::bundle::PYTHON_DRIVER).then(|| {
        Check::Python
            .warn("the Python program is not part of this build, so flinkup keeps no copy of it")
            .about("entry-class")
            .hint("name the program in `python`, in place of `jar` and `entry-class`")
    })
}
