//! The phase of a run, which is all that the engine's state machine decides by.

use super::{Run, StartState, StopState};
use crate::flink::SavepointMode;

/// How far a run's current attempt has got, according to its journal. An upgrade's own rollback is
/// a second attempt, which goes through the phases again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// There is no plan yet, because preflight is still running or has refused.
    Checking,
    /// The plan is recorded, and this attempt has not asked anything of a job.
    Planned,
    /// The old job may have been asked to stop, and it is not known to have ended.
    Stopping,
    /// The stop failed. The old job runs as before, unless it has failed too.
    StopFailed,
    /// The old job has ended, and the new job is not known to have started.
    Starting,
    /// The live job runs, and a second job may have been submitted next to it.
    StartingSideBySide,
    /// The live job and the second job have both been started, and neither has been stopped.
    SideBySide,
    /// Green runs. Blue may have been asked to stop, and it is not known to have ended.
    StoppingBlue,
    /// The new job has started. The journal does not record a passed validation, because only a
    /// fresh one shows that the job is healthy now.
    Validating,
    /// There is nothing more to stop, to start or to validate.
    Finishing,
}

impl Run {
    pub fn phase(&self) -> Phase {
        use StartState::{Accepted, Intended, Rejected};
        use StopState::{Cancelling, Done, Failed, NotAsked, Saved, Saving};

        let attempt = self.attempt();
        let cutover = &attempt.cutover;
        let is_side_by_side = cutover.side_by_side.is_some();
        let mode = cutover.old.as_ref().and_then(|old| old.savepoint_mode());
        match (&attempt.stop, &attempt.start) {
            _ if self.plan.is_none() => Phase::Checking,
            (NotAsked, StartState::NotAsked) => Phase::Planned,
            (NotAsked | Failed(_), Accepted(_)) if is_side_by_side => Phase::SideBySide,
            (NotAsked | Failed(_), _) if is_side_by_side => Phase::StartingSideBySide,
            (Saving(_) | Saved | Cancelling, _) if is_side_by_side => Phase::StoppingBlue,
            (Saved, _) if mode == Some(SavepointMode::KeepRunning) => Phase::Finishing,
            (Saving(_) | Saved | Cancelling, _) => Phase::Stopping,
            (Failed(_), _) => Phase::StopFailed,
            (Done, StartState::NotAsked) if cutover.new.is_none() => Phase::Finishing,
            (NotAsked | Done, Intended(_) | Rejected(_)) | (Done, StartState::NotAsked) => {
                Phase::Starting
            }
            (NotAsked | Done, Accepted(_)) => Phase::Validating,
        }
    }
}
