//! Whether each entry of a build's `config` takes effect.

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::EffectiveOptions;

/// A JobManager or a TaskManager reads these when it starts, and never from a job.
const OF_THE_CLUSTER: [&str; 24] = [
    "akka.",
    "blob.",
    "cluster.",
    "containerized.",
    "env.",
    "execution.checkpointing.num-retained",
    "fs.",
    "heartbeat.",
    "high-availability",
    "io.tmp.dirs",
    "jobmanager.",
    "kubernetes.",
    "metrics.reporter",
    "metrics.scope.",
    "pekko.",
    "resourcemanager.",
    "rest.",
    "s3.",
    "scheduler-mode",
    "security.",
    "state.checkpoints.num-retained",
    "taskmanager.",
    "web.",
    "yarn.",
];

/// The operator reads these itself, and a job can choose how its slots divide managed memory.
const EXCEPTIONS: [&str; 2] =
    ["kubernetes.operator.", "taskmanager.memory.managed.consumer-weights"];

/// Any other key that Flink does not know may be one that the job's own code reads.
const OF_FLINK: [&str; 6] =
    ["execution.", "parallelism.", "pipeline.", "restart-strategy.", "state.", "table."];

/// `fates` is missing for a build that the probe could not look into.
pub fn judge(
    keys: &[&String],
    fates: Option<&EffectiveOptions>,
    is_on_session: bool,
) -> Vec<Finding> {
    if keys.is_empty() {
        return Vec::new();
    }
    let found =
        keys.iter().filter_map(|key| Some(objection(key, fates, is_on_session)?.about(*key)));
    match (found.collect::<Vec<_>>(), fates) {
        (found, None) if found.is_empty() => {
            vec![Check::Config.skipped("the build cannot be read, so its options are not checked")]
        }
        (found, _) => Check::Config.unless(
            found,
            format!(
                "the job's code overrides none of its {}",
                words::count(keys.len() as u64, "option")
            ),
        ),
    }
}

fn objection(key: &str, fates: Option<&EffectiveOptions>, is_on_session: bool) -> Option<Finding> {
    let (check, is_under) =
        (Check::Config, |all: &[&str]| all.iter().any(|it| key.starts_with(it)));
    if is_on_session && is_under(&OF_THE_CLUSTER) && !is_under(&EXCEPTIONS) {
        let finding = check.warn(format!("a session cluster ignores `{key}` in a job's options"));
        return Some(finding.hint("set it in the cluster's own configuration"));
    }
    let EffectiveOptions { overridden, unknown, known, .. } = fates?;
    if let Some(value) = overridden.get(key) {
        let finding = check.warn(format!("`{key}` has no effect: the job runs with `{value}`"));
        return Some(match key {
            "parallelism.default" => finding.hint("set the build's `parallelism` instead"),
            _ => finding.hint("the job's code sets it, or the cluster sets it under a newer name"),
        });
    }
    if !unknown.iter().any(|own| own == key) {
        return None;
    }
    let distance = |name: &String| strsim::damerau_levenshtein(key, name);
    let nearest = known.iter().min_by_key(|name| distance(name));
    let finding = check.warn(format!("this Flink has no option `{key}`"));
    match nearest {
        Some(name) if distance(name) <= 2 || is_under(&OF_FLINK) && distance(name) <= 5 => {
            Some(finding.hint(format!("did you mean `{name}`?")))
        }
        _ => is_under(&OF_FLINK).then_some(finding),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_is_not_flink_s_is_left_to_the_job() {
        let unknown = ["shop.currency", "exection.target", "state.invented"].map(String::from);
        let known = vec!["execution.target".to_owned()];
        let fates =
            EffectiveOptions { unknown: unknown.to_vec(), known, ..EffectiveOptions::default() };
        let found = judge(&Vec::from_iter(&unknown), Some(&fates), true);
        let keys: Vec<_> = found.iter().map(Finding::key).collect();
        assert_eq!(keys, ["config/exection.target", "config/state.invented"]);
    }
}
