//! What a build's `main()` does besides building a graph, and whether it can run without harm.

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::{EffectiveOptions, MainRun, Metaspace};
use crate::runbook::ClaimMode;

/// Planning a SQL job for the first time loads about this much.
const METASPACE_NEEDED: u64 = 48 << 20;

/// Without the launcher, nothing keeps a `main()` from ending or blocking the JobManager.
pub fn unguarded(cause: &str) -> Finding {
    Check::Launcher.fail(format!("flinkup's launcher cannot run on this cluster: {cause}")).hint(
        "to run main() directly, where a System.exit() ends the JobManager, name `launcher` in \
         `accept`",
    )
}

/// The figure includes classes that the next full garbage collection would unload.
pub fn metaspace(Metaspace { used, limit }: Metaspace) -> Finding {
    let [left, needed] = [limit.saturating_sub(used), METASPACE_NEEDED];
    let message = format!(
        "the JobManager has {} of {} left (needed: {})",
        words::size(left),
        words::size(limit),
        words::size(needed)
    );
    if left >= needed {
        return Check::Metaspace.pass(message);
    }
    Check::Metaspace
        .warn(format!("{message}. Each run of a main() loads its classes there"))
        .hint("raise `jobmanager.memory.jvm-metaspace.size`, or read jars here with `flink-home`")
}

/// `None` for a `main()` that has executed one job, and has then ended.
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
            "the main() of {jar} keeps running after execute(). flinkup ends it, so a job that it \
             would start later is lost"
        )),
        _ => return None,
    };
    Some(finding.about(jar))
}

/// `is_enforced`: the launcher starts the job, and puts flinkup's settings back. `None` where
/// `main()` sets nothing that differs from them.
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
        true => {
            Check::RestoreSettings.warn(format!("{message}. flinkup's own settings replace that"))
        }
        false => Check::RestoreSettings
            .fail(format!("{message}, which would replace flinkup's settings on this target"))
            .hint("remove that from the job's code, and let whoever starts the job choose"),
    };
    Some(finding.about(jar))
}
