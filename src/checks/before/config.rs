//! Checks whether each entry of a build's `config` takes effect.

use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::EffectiveOptions;

/// A JobManager or a TaskManager reads the options with these prefixes when it starts, and never
/// from a job's configuration.
const CLUSTER_PREFIXES: [&str; 24] = [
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

/// These options do work for a single job. The Kubernetes operator reads its own options, and a job
/// can choose how its slots divide managed memory.
const JOB_LEVEL_EXCEPTIONS: [&str; 2] =
    ["kubernetes.operator.", "taskmanager.memory.managed.consumer-weights"];

/// Prefixes that belong to Flink. An unknown key with any other prefix may be an option that the
/// job's own code reads.
const FLINK_PREFIXES: [&str; 6] =
    ["execution.", "parallelism.", "pipeline.", "restart-strategy.", "state.", "table."];

/// `effective` is `None` for a build that the probe could not inspect.
pub fn judge(
    keys: &[&String],
    effective: Option<&EffectiveOptions>,
    is_on_session: bool,
) -> Vec<Finding> {
    if keys.is_empty() {
        return Vec::new();
    }
    let found = keys
        .iter()
        .filter_map(|key| Some(judge_option(key, effective, is_on_session)?.about(*key)));
    match (found.collect::<Vec<_>>(), effective) {
        (found, None) if found.is_empty() => {
            vec![Check::Config.skipped("the build cannot be read, so its options are not checked")]
        }
        (found, _) => Check::Config.unless(
            found,
            format!(
                "flinkup checked {} in the build's `config` section, and found none that is \
                 overridden, ignored or misspelt",
                words::count(keys.len() as u64, "option")
            ),
        ),
    }
}

fn judge_option(
    key: &str,
    effective: Option<&EffectiveOptions>,
    is_on_session: bool,
) -> Option<Finding> {
    let (check, has_prefix) =
        (Check::Config, |all: &[&str]| all.iter().any(|it| key.starts_with(it)));
    if is_on_session && has_prefix(&CLUSTER_PREFIXES) && !has_prefix(&JOB_LEVEL_EXCEPTIONS) {
        let finding = check.warn(format!("a session cluster ignores `{key}` in a job's options"));
        return Some(finding.hint("set this option in the cluster's own configuration"));
    }
    let EffectiveOptions { overridden, unknown, known, .. } = effective?;
    if let Some(value) = overridden.get(key) {
        let finding = check.warn(format!("`{key}` has no effect: the job runs with `{value}`"));
        return Some(match key {
            "parallelism.default" => finding.hint("set the build's `parallelism` instead"),
            _ => finding.hint(
                "either the job's code sets this option, or the cluster sets it under a newer name",
            ),
        });
    }
    if !unknown.iter().any(|own| own == key) {
        return None;
    }
    let distance = |name: &String| strsim::damerau_levenshtein(key, name);
    let nearest = known.iter().min_by_key(|name| distance(name));
    let finding = check.warn(format!("this Flink has no option `{key}`"));
    match nearest {
        Some(name) if distance(name) <= 2 || has_prefix(&FLINK_PREFIXES) && distance(name) <= 5 => {
            Some(finding.hint(format!("did you mean `{name}`?")))
        }
        _ => has_prefix(&FLINK_PREFIXES).then_some(finding),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_key_is_reported_only_if_it_looks_like_a_flink_option() {
        let unknown = ["shop.currency", "exection.target", "state.invented"].map(String::from);
        let known = vec!["execution.target".to_owned()];
        let effective =
            EffectiveOptions { unknown: unknown.to_vec(), known, ..EffectiveOptions::default() };
        let found = judge(&Vec::from_iter(&unknown), Some(&effective), true);
        let keys: Vec<_> = found.iter().map(Finding::key).collect();
        assert_eq!(keys, ["config/exection.target", "config/state.invented"]);
    }
}
