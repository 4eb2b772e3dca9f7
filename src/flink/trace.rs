//! Shortens a Java stack trace to one line with its root cause.

use crate::base::words;

/// Flink's message continues here with advice to use a flag of Flink's own client. That advice is
/// cut off, because the flag would silently drop state.
const HARMFUL_ADVICE: &str = " If you want to allow to skip this";

/// How the launcher begins the message of an exception that carries the program's output.
const PRINTED: &str = "java.lang.Exception: main() printed: ";

/// Returns the innermost exception, without its package. If its message is missing or is a single
/// word, such as a path, the exception that wraps it is added. The output of a failed `main()`
/// comes last.
pub fn root_cause(trace: &str) -> String {
    let mut chain = exceptions(trace);
    let printed: Vec<_> = chain.extract_if(.., |it| it.starts_with(PRINTED)).collect();
    let is_terse = |exception: &str| exception.split_whitespace().nth(2).is_none();
    let cause = match &chain[..] {
        [.., outer, inner] if is_terse(inner) && !outer.ends_with(inner) => {
            format!("{} ({})", without_package(inner), without_package(outer))
        }
        [.., inner] => without_package(inner).to_owned(),
        [] => "Flink gave no cause".to_owned(),
    };
    let cause = cause.split(HARMFUL_ADVICE).next().unwrap_or_default();
    let cause = words::clipped(cause.trim_start_matches("Exception: "), 600);
    match printed.first() {
        Some(output) => {
            format!("{cause}. It printed: {}", words::clipped(&output[PRINTED.len()..], 600))
        }
        None => cause,
    }
}

/// The path of the savepoint that a stop request wrote, if the job then failed while it was
/// stopping.
pub fn savepoint_despite_failure(trace: &str) -> Option<&str> {
    let (_, rest) = trace.split_once("A savepoint has been created at: ")?;
    Some(rest.split_once(", but the corresponding job")?.0)
}

/// Whether the job failed because a TaskManager or JobManager was lost, which is not the job's
/// fault.
pub fn is_cluster_fault(trace: &str) -> bool {
    const SIGNS: [&str; 7] = [
        "TaskManager with id ",
        "The TaskExecutor is shutting down",
        "the remote task manager was lost",
        "has no more allocated slots for job",
        "Disconnect from JobManager responsible for",
        "Job leader for job id ",
        "JobManager with id ",
    ];
    SIGNS.iter().any(|sign| trace.contains(sign))
}

/// Whether a checkpoint failed because a task could not be reached or was being restarted. Flink
/// needs some time to notice a lost TaskManager, and until then every checkpoint fails in this way.
pub fn is_caused_by_missing_task(cause: &str) -> bool {
    const SIGNS: [&str; 4] = [
        "RecipientUnreachableException",
        "AskTimeoutException",
        "Not all required tasks are currently running",
        "Checkpoint Coordinator is suspending",
    ];
    SIGNS.iter().any(|sign| cause.contains(sign))
}

/// Each exception's class and message on one line, outermost first.
fn exceptions(trace: &str) -> Vec<String> {
    let mut chain: Vec<String> = Vec::new();
    let mut in_message = false;
    for line in trace.lines().filter(|line| !line.trim().is_empty()) {
        let is_frame = ["\tat ", "\t... ", "\tSuppressed: "].iter().any(|s| line.starts_with(s));
        match (line.strip_prefix("Caused by: "), chain.last_mut()) {
            _ if is_frame => in_message = false,
            (None, Some(_)) if !in_message => {}
            (None, Some(last)) => *last += &format!(" {}", line.trim()),
            (cause, _) => {
                chain.push(cause.unwrap_or(line).trim().to_owned());
                in_message = true;
            }
        }
    }
    chain
}

fn without_package(exception: &str) -> &str {
    let class = exception.split(": ").next().unwrap_or_default();
    match class.rfind('.') {
        Some(dot) if !class.contains(' ') && dot + 1 < class.len() => &exception[dot + 1..],
        _ => exception,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_cause_wins_over_suppressed_ones() {
        let trace = "a.Outer: wrapped\n\tat a.B.c(B.java:1)\nCaused by: java.io.IOException: disk\n\
                     is full\n\tat a.B.d(B.java:2)\n\tSuppressed: a.Noise: no\n\t\tat a.B.e\n\
                     \tCaused by: a.MoreNoise: no\n\t... 3 more\n\n\
                     End of exception on server side>";
        assert_eq!(root_cause(trace), "IOException: disk is full");
    }

    #[test]
    fn a_terse_cause_keeps_its_context() {
        let trace = "a.Outer: cannot read state\n\tat a\nCaused by: java.io.EOFException\n\tat b";
        assert_eq!(root_cause(trace), "EOFException (Outer: cannot read state)");
        let trace = "a.Outer: cannot create it\n\tat a\nCaused by: a.Exists: /sp\n\tat b";
        assert_eq!(root_cause(trace), "Exists: /sp (Outer: cannot create it)");
    }

    #[test]
    fn a_plain_sentence_is_left_unchanged() {
        assert_eq!(root_cause("Not found: /v1.2/jobs"), "Not found: /v1.2/jobs");
        assert_eq!(root_cause("Unavailable."), "Unavailable.");
        assert_eq!(root_cause(""), "Flink gave no cause");
    }
}
