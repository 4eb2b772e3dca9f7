//! From a request to a proposal: gather evidence, judge it, and lay out a course.
//!
//! Nothing here touches a job. Jars are uploaded and planned now, so that none of that happens
//! while the job is down.

mod beside;
mod build;
mod deploy;
mod hosted;
mod kafka;
mod keep_progress;
mod preflight;
mod reading;
pub(super) mod rehearsal;
mod release;
mod restore;
mod rollback;
mod snapshot;
mod state;
mod trial;
mod upgrade;
pub(super) mod way_back;

use std::time::Duration;

pub use self::keep_progress::{Allowance, KeepProgress};
pub(super) use self::reading::check_job_manager;
pub(super) use self::restore::check_files;
pub use self::rollback::RollbackOptions;
pub(super) use self::trial::trial;
pub use self::upgrade::UpgradeOptions;
use super::job_context::JobContext;
use super::{Summary, outage};
use crate::base::{JobId, Result};
use crate::checks::Finding;
use crate::checks::before::changes::Change;
use crate::checks::duplicates::Replay;
use crate::flink::SavepointMode;
use crate::journal::{Cutover, Journal, Plan, Record, RunKind};

pub enum Request {
    Upgrade(UpgradeOptions),
    Rollback(RollbackOptions),
    /// With no savepoint, the job starts empty.
    Deploy {
        savepoint: Option<String>,
    },
    Savepoint {
        job: Option<JobId>,
    },
    Retire {
        job: Option<JobId>,
    },
}

pub(super) enum Proposal {
    /// There is nothing to do, or nothing that can be done.
    Settled(Box<Summary>),
    /// The unfinished run is this very request.
    Resume,
    /// The request is to give up the unfinished run's green job.
    Abandon,
    New(Draft),
}

pub(super) struct Draft {
    pub findings: Vec<Finding>,
    pub running: Option<JobId>,
    /// Missing where a failed check leaves nothing to plan for.
    pub route: Option<Box<ExecutionPlan>>,
    /// A rehearsal has to pass first.
    pub rehearses: bool,
}

pub(super) struct ExecutionPlan {
    pub plan: Plan,
    pub cutover: Cutover,
    pub flink_version: Option<String>,
    pub downtime: Option<Duration>,
    pub replay: Option<Replay>,
    pub changes: Vec<Change>,
}

impl Request {
    pub(super) fn kind(&self) -> RunKind {
        match self {
            Self::Upgrade(_) => RunKind::Upgrade,
            Self::Rollback(_) => RunKind::Rollback,
            Self::Deploy { .. } => RunKind::Deploy,
            Self::Savepoint { .. } => RunKind::Savepoint,
            Self::Retire { .. } => RunKind::Retire,
        }
    }
}

impl ExecutionPlan {
    pub fn record(self, journal: &Journal) -> Result<()> {
        journal.write(Record::Planned { plan: self.plan.into(), cutover: self.cutover.into() })
    }
}

impl Draft {
    fn showing(mut self, replay: Option<Replay>, changes: Vec<Change>) -> Self {
        if let Some(route) = &mut self.route {
            (route.replay, route.changes) = (replay, changes);
        }
        self
    }
}

impl From<Summary> for Proposal {
    fn from(summary: Summary) -> Self {
        Self::Settled(Box::new(summary))
    }
}

pub(super) async fn propose(site: &JobContext<'_>, request: &Request) -> Result<Proposal> {
    match request {
        Request::Upgrade(options) => upgrade::propose(site, options).await,
        Request::Rollback(options) => {
            outage::despite_exit(async || rollback::propose(site, options).await).await
        }
        Request::Deploy { savepoint } => deploy::propose(site, savepoint.as_deref()).await,
        Request::Savepoint { job } => {
            snapshot::propose(site, job.as_ref(), SavepointMode::KeepRunning).await
        }
        Request::Retire { job } => {
            snapshot::propose(site, job.as_ref(), SavepointMode::Drain).await
        }
    }
}
