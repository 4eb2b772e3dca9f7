//! Checks whether each argument and option reaches the job unchanged, when a launch command, YARN
//! or the Kubernetes operator starts the job.
//!
//! No message shows a value, since it can be a secret.

use crate::checks::{Check, Finding};
use crate::flink::{Program, Version};
use crate::graph::ChangedArguments;

/// Linux limits the length of one argument or environment variable to this size. A launch command
/// gets all of the job's arguments in one of them.
const MAX_LENGTH: usize = 128 << 10;

/// Checks that the values fit on a command line, for a launch command and for YARN's client.
pub fn on_command_line(program: &Program) -> Option<Finding> {
    let mut all = program.args.iter().chain(program.config.values());
    // Shell quoting turns each single quote into four characters.
    let quoted = |text: &String| text.len() + 3 * text.matches('\'').count() + 3;
    if all.clone().map(quoted).sum::<usize>() >= MAX_LENGTH {
        let message = "the arguments and options are longer than the 128 KiB that a command line \
                       can hold";
        return Some(Check::Arguments.fail(message).hint("put the long values in a file"));
    }
    all.any(|text| text.contains('\0')).then(|| {
        Check::Arguments.fail(
            "an argument or an option contains a NUL character, which cannot be passed on a \
             command line",
        )
    })
}

/// Finds the values that would be truncated in the `flink-conf.yaml` that the Kubernetes operator
/// writes. Values that `running` also has are skipped, because they have already passed through
/// that file.
pub fn cut_by_old_format(program: &Program, running: Option<&Program>) -> ChangedArguments {
    let is_cut = |text: &String| text.contains(['#', '\n', '\r']);
    let is_new_arg = |arg: &String| running.is_none_or(|it| !it.args.contains(arg));
    let is_new_option = |key, value| running.is_none_or(|it| it.config.get(key) != Some(value));
    let args = program.args.iter().enumerate().filter(|(_, arg)| is_cut(arg) && is_new_arg(arg));
    let config = program.config.iter().filter(|(key, it)| is_cut(it) && is_new_option(*key, *it));
    ChangedArguments {
        args: args.map(|(index, _)| index).collect(),
        config: config.map(|(key, _)| key.clone()).collect(),
    }
}

pub fn judge(
    jar: &str,
    flink: &Version,
    ChangedArguments { args, config }: &ChangedArguments,
) -> Finding {
    let args = args.iter().map(|index| format!("argument {}", index + 1));
    let places: Vec<_> = args.chain(config.iter().map(|key| format!("option `{key}`"))).collect();
    if places.is_empty() {
        return Check::Arguments
            .pass(format!("the arguments and options of {jar} reach the job unchanged"));
    }
    Check::Arguments
        .fail(format!(
            "Flink {flink} would change {} of {jar}, because Flink passes these values through \
             its configuration file",
            places.join(", ")
        ))
        .hint(
            "flink-conf.yaml cannot hold `#`, a line break, a space at either end or text outside \
             ASCII. Encode the value, or use a Flink version that reads config.yaml",
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(args: &[&str]) -> Program {
        Program { args: args.iter().map(|arg| arg.to_string()).collect(), ..Program::default() }
    }

    #[test]
    fn a_nul_or_an_overlong_command_line_is_refused() {
        let long = "x".repeat(MAX_LENGTH);
        let is_refused = |arg| on_command_line(&program(&["--name", arg])).is_some();
        assert_eq!(["a#b\n", "a\0b", &long].map(is_refused), [false, true, true]);
    }

    #[test]
    fn only_a_new_value_counts_as_cut() {
        let (old, new) = (program(&["a#b"]), program(&["a#b", "plain", "c#d"]));
        assert_eq!(cut_by_old_format(&new, Some(&old)).args, [2]);
    }
}
