//! A source or a sink that is replaced by another kind, under the same operator id.

use super::CHECK;
use crate::checks::Finding;
use crate::checks::state::assignment::OldOperator;
use crate::graph::Operator;

/// The state in which every `Source` keeps its splits.
const SPLITS: &str = "SourceReaderState";

pub fn judge(old: &OldOperator, new: &Operator) -> Option<Finding> {
    let (label, before) = (new.label(), old.in_old_graph.map(|it| &it.meaning));
    let had_splits = match before {
        Some(before) => before.has_splits,
        None if old.states.is_empty() => return None,
        None => old.states.iter().any(|state| state.name == SPLITS),
    };
    if had_splits != new.meaning.has_splits && old.may_hold_data() {
        let kinds = ["a `SourceFunction`", "a `Source`"];
        let (was, is) = (kinds[usize::from(had_splits)], kinds[usize::from(!had_splits)]);
        let was_source = old.in_old_graph.is_none_or(|it| it.inputs.is_empty());
        return Some(CHECK.fail(match was_source && new.inputs.is_empty() {
            true => format!(
                "`{label}` changes from {was} to {is}, which ignores the saved position, and so \
                 would read from its start position again"
            ),
            false => format!("a source and another operator exchange the id of `{label}`"),
        }));
    }
    let (before, after) = before?.format.as_ref().zip(new.meaning.format.as_ref())?;
    let is_flinks = |class: &str| class.starts_with("org.apache.flink.");
    let simple_name = |class: &str| class.rsplit('.').next().unwrap_or_default().to_owned();
    if simple_name(&before.class) != simple_name(&after.class) {
        let message = format!(
            "the state of `{label}` was written by {}, and would be read by {}",
            before.class, after.class
        );
        // A job's own serializer may only have been renamed.
        let is_certain = is_flinks(&before.class) && is_flinks(&after.class);
        return Some(if is_certain { CHECK.fail(message) } else { CHECK.warn(message) });
    }
    (after.version < before.version).then(|| {
        CHECK.fail(format!(
            "the state of `{label}` has version {}, but the new build has an older connector, \
             which writes version {}",
            before.version, after.version
        ))
    })
}
