//! Chooses the savepoint's format for `savepoints.format: auto`.
//!
//! A native savepoint is a copy of the state backend's own files, so it is quick to write and to
//! restore. But only the canonical format is meant to be read by anything other than the writer.

use super::{Draft, Evidence, ObservedJob};
use crate::checks::before::build::BuildEvidence;
use crate::checks::state::{self, StateAssignment, StateEvidence};
use crate::flink::Backend;
use crate::journal::{NewJob, StateSource};
use crate::runbook::{FormatSetting, SavepointFormat};

/// What flinkup has made of the runbook's `savepoints.format`, as far as the plan has to say it.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum FormatNote {
    #[default]
    None,
    /// `auto` has chosen the canonical format, for this reason.
    Canonical(String),
    /// The runbook names no format, and `auto` would have chosen the native one.
    NativeIsSafe,
}

/// This has to come before every check that depends on the format.
pub fn choose(draft: &mut Draft, new: &NewJob, evidence: &Evidence) {
    let setting = draft.plan.savepoints.setting;
    let Some(old) = draft.observed.clone() else { return };
    // ForSt takes only native savepoints, and a resource can ask for them by itself.
    if draft.plan.savepoints.format == SavepointFormat::Native
        || !matches!(new.origin, StateSource::Stop | StateSource::Copy)
    {
        return;
    }
    match (setting, need_for_canonical(draft, &old, evidence)) {
        (Some(FormatSetting::Auto), None) => {
            draft.plan.savepoints.format = SavepointFormat::Native;
            draft.cutover.old.iter_mut().for_each(|it| it.format = Some(SavepointFormat::Native));
        }
        (Some(FormatSetting::Auto), Some(why)) => draft.format_note = FormatNote::Canonical(why),
        (None, None) => draft.format_note = FormatNote::NativeIsSafe,
        (Some(FormatSetting::Canonical | FormatSetting::Native) | None, _) => {}
    }
}

fn need_for_canonical(draft: &Draft, old: &ObservedJob, evidence: &Evidence) -> Option<String> {
    let [before, after] = [&draft.source, &draft.destination].map(|it| &it.facts.version);
    if before != after {
        return Some(format!("Flink changes from {before} to {after}"));
    }
    let (Some(settings), Some(new)) = (&old.settings, evidence.new.job_graph()) else {
        return Some("flinkup cannot see whether the state backend stays the same".into());
    };
    let (before, after) = (&settings.state_backend, &new.settings.state_backend);
    if before != after {
        return Some(format!("the state backend changes from {before} to {after}"));
    }
    if settings.uses_changelog || new.settings.uses_changelog {
        return Some("the changelog backend needs that format".into());
    }
    if matches!(before, Backend::Other(_)) {
        return Some(format!("flinkup does not know the state backend {before}"));
    }
    let known = StateEvidence {
        old: evidence.old.as_ref().and_then(BuildEvidence::job_graph),
        running: Some(&old.details.graph),
        ..evidence.state.for_checks()
    };
    state::changed_schema(&StateAssignment::new(known, new, &[], ""))
}
