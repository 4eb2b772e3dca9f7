//! What preflight asks of a job that is to start beside the running one.

use std::collections::BTreeSet;

use super::preflight::{CHECKPOINT_TIMEOUT, Preflight};
use super::reading::Reading;
use super::release::Extras;
use crate::base::{JobId, Result};
use crate::checks::Check;
use crate::checks::before::plain_secret;
use crate::checks::beside::caught_up;
use crate::checks::beside::isolation::{self, IsolationEvidence};
use crate::checks::state::StateEvidence;
use crate::diff::Rules;
use crate::engine::cluster::ObservedJob;
use crate::engine::sampler;
use crate::graph::JobGraph;
use crate::journal::{Build, Purpose, SideBySide};
use crate::runbook::{Colour, RehearsalSpec};
use crate::storage::Location;

impl Preflight<'_> {
    /// For an upgrade. Its rehearsal has a preflight of its own, but `plan` has to show this much.
    pub async fn check_beside(
        &mut self,
        extras: &Extras,
        old: &ObservedJob,
        (build, reading): (&Build, &Reading),
        evidence: StateEvidence<'_>,
    ) -> Result<()> {
        if extras.switchover.is_none() && extras.rehearsal.is_none() {
            return Ok(());
        }
        let directory = format!("{}-fork", self.own_directory().unwrap_or_default());
        self.check_copy(&directory, evidence).await;
        let Some(new) = self.seen_into(reading) else { return Ok(()) };
        let saved = evidence.snapshot.ok();
        if let Some(switchover) = &extras.switchover {
            let neighbours = IsolationEvidence {
                new,
                live: Vec::from_iter(evidence.old),
                saved,
                isolated: &switchover.isolated,
            };
            let (findings, shares_output) = neighbours.for_green(switchover);
            self.add_all(findings);
            let blue = sampler::glance(self.here.cluster.flink(), &old.job.id, &old.details.graph);
            let blue = blue.await.unwrap_or_default();
            self.add_all(caught_up::unmeasurable(new, evidence.old, &blue));
            let purpose = Purpose::Green { switchover: switchover.clone(), shares_output };
            self.stand_beside(Some(old), directory, &neighbours, purpose);
        }
        if let Some(spec) = &extras.rehearsal {
            let (there, build, job) =
                (self.there.clone(), for_rehearsal(build, spec)?, JobId::random());
            self.add_all(plain_secret::judge("rehearsal", &build.options));
            let before = self.findings.len();
            let reading =
                self.read(Check::NewGraph, &there, &build, (&job, None), &BTreeSet::new()).await?;
            for finding in self.findings[before..].iter_mut().filter(|it| it.id == Check::NewGraph)
            {
                finding.subject = Some("rehearsal".into());
            }
            if let Some(own) = reading.as_ref().and_then(|reading| self.seen_into(reading)) {
                let live = evidence.old.into_iter().chain([new]).collect();
                let findings =
                    IsolationEvidence { new: own, live, saved, isolated: &spec.isolated }
                        .for_rehearsal();
                // Green's prefix has a finding of the same name.
                self.add_all(
                    findings.into_iter().filter(|it| it.id != Check::PrefixApart || it.failed()),
                );
            }
        }
        Ok(())
    }

    /// Nothing can be kept apart in a build that the probe cannot see into.
    pub fn seen_into<'r>(&mut self, reading: &'r Reading) -> Option<&'r JobGraph> {
        if let Err(cause) = &reading.job_graph {
            self.add(
                Check::SavepointCopy.fail(format!("the sinks are unknown: {cause}")).about("sinks"),
            );
        }
        reading.job_graph.as_ref().ok()
    }

    pub async fn check_copy(&mut self, directory: &str, evidence: StateEvidence<'_>) {
        let (storage, marker) =
            (&self.site.context.storage, Location::parse(&format!("{directory}.mark")));
        let written = async {
            // Where the state is out of sight, so is the directory, and nothing is made here.
            evidence.snapshot.map_err(String::from)?;
            storage
                .write(&marker, Vec::new())
                .await
                .map_err(|error| format!("{marker}: {error}"))?;
            let _ = storage.delete(&marker).await;
            Ok(())
        };
        let finding = isolation::copy(evidence.snapshot, written.await);
        self.add(finding);
    }

    pub fn stand_beside(
        &mut self,
        live: Option<&ObservedJob>,
        directory: String,
        neighbours: &IsolationEvidence,
        purpose: Purpose,
    ) {
        self.beside = Some(SideBySide {
            live: live.map(|live| live.job.id.clone()),
            savepoint: None,
            copy: format!("{directory}-copy"),
            directory,
            timeout: live.map_or(CHECKPOINT_TIMEOUT, |live| self.savepoint_timeout(live)),
            sinks: neighbours.sinks(),
            purpose,
        });
    }
}

/// `to`, as the rehearsal runs it. A mistake in its `diff` would otherwise show only at its end.
pub fn for_rehearsal(to: &Build, spec: &RehearsalSpec) -> Result<Build> {
    if let Some(comparison) = &spec.diff {
        Rules::new(comparison.clone())?;
    }
    let build = Build {
        options: spec.options.clone(),
        colour: Colour::Rehearsal,
        resource: None,
        ..to.clone()
    };
    Ok(build.inheriting(to.parallelism))
}
