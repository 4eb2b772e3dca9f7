//! Checks the change of Flink version. A later Flink can restore the state of an earlier one, but
//! an earlier Flink cannot restore the state of a later one.

use crate::checks::{Check, Finding};
use crate::flink::Version;
use crate::savepoint::Snapshot;

/// The Flink that wrote the state.
#[derive(Clone, Copy)]
pub enum StateWriter<'a> {
    Cluster(&'a Version),
    /// A snapshot shows only the major version of the Flink that wrote it.
    Of(&'a Snapshot),
}

impl StateWriter<'_> {
    fn major(self) -> Option<u32> {
        match self {
            Self::Cluster(version) => Some(version.line()?.0),
            Self::Of(snapshot) => Some(snapshot.flink_major()),
        }
    }
}

pub fn crosses_major(writer: StateWriter, reader: &Version) -> bool {
    writer.major().zip(reader.line()).is_some_and(|(old, (new, _))| old < new)
}

pub fn judge(writer: StateWriter, reader: &Version) -> Finding {
    let check = Check::FlinkVersion;
    let (old, is_downgrade) = match writer {
        StateWriter::Cluster(old) if old == reader => {
            return check.pass(format!("the Flink version stays at {reader}"));
        }
        StateWriter::Cluster(old) => {
            (old.to_string(), old.line().zip(reader.line()).map(|(old, new)| new < old))
        }
        StateWriter::Of(snapshot) => {
            let old = snapshot.flink_major();
            (format!("{old}.x"), reader.line().map(|(new, _)| new < old))
        }
    };
    let change = format!("from {old} to {reader}");
    match is_downgrade {
        None => check.inconclusive(format!(
            "the Flink version changes {change}, and flinkup cannot tell which of the two is later"
        )),
        Some(true) => check
            .fail(format!(
                "going {change} is a downgrade, and an earlier Flink cannot restore the state of a \
                 later one"
            ))
            .hint("to return to the old Flink, roll back to a savepoint that the old Flink wrote"),
        Some(false) if crosses_major(writer, reader) => check.warn(format!(
            "the Flink version changes {change}, and Flink does not promise that state is \
             compatible across major versions"
        )),
        Some(false) => check.pass(format!(
            "the Flink version changes {change}, and the new version can restore the state"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict::{Fail, Inconclusive, Pass, Warn};

    #[test]
    fn only_an_earlier_minor_version_is_a_downgrade() {
        for (old, new, verdict) in [
            ("1.20.5", "1.20.1", Pass),
            ("1.9.3", "1.17.2", Pass),
            ("1.20-vvr-11.1", "1.19.3", Fail),
            ("2.0.0", "1.20.5", Fail),
            ("1.20.5", "2.3.0", Warn),
            ("<unknown>", "2.3.0", Inconclusive),
        ] {
            let finding = judge(StateWriter::Cluster(&old.into()), &new.into());
            assert_eq!(finding.verdict, verdict, "{}", finding.message);
        }
    }
}
