//! How the incoming job restores: in which claim mode, with which options, and from whole files.

use super::preflight::Preflight;
use super::reading::Reading;
use crate::checks::Finding;
use crate::checks::before::{changelog, config, main_method, snapshot_files};
use crate::checks::operator::settings;
use crate::engine::cluster::Cluster;
use crate::graph::{self, JobGraph};
use crate::journal::{Build, NewJob, StateSource};
use crate::runbook::{ClaimMode, ResourceKind, SavepointFormat};
use crate::savepoint;
use crate::storage::Storage;

impl Preflight<'_> {
    /// Chooses a claim mode that the build can restore with, and checks that its `main()` keeps it.
    /// `has_used_changelog` is all that is known of a build which the probe cannot look into.
    pub fn choose_claim_mode(
        &mut self,
        new: &mut NewJob,
        reading: Option<&Reading>,
        has_used_changelog: bool,
    ) {
        let (job_graph, name) = (reading.and_then(Reading::seen), new.build.name());
        if let Some(spec) = &new.build.options.spec {
            new.claim_mode = settings::claim_mode(spec);
        }
        let needs_another = new.origin != StateSource::Empty
            && new.claim_mode == ClaimMode::NoClaim
            && uses_changelog(&new.build, job_graph, has_used_changelog);
        if needs_another && new.build.options.spec.is_some() {
            self.add(changelog::needs_mode_in_spec(&name));
        } else if needs_another {
            new.claim_mode = ClaimMode::Legacy;
            let is_taken_now = matches!(new.origin, StateSource::Stop | StateSource::Copy);
            let is_canonical =
                is_taken_now && self.plan.savepoints.format == SavepointFormat::Canonical;
            let has_legacy_mode = job_graph.is_none_or(|it| !it.options.lacks_legacy_mode);
            self.add(match is_taken_now && !is_canonical {
                true => changelog::needs_canonical(&name),
                false => changelog::judge(&name, has_legacy_mode, is_canonical),
            });
        }
        let is_enforced = self.there.cluster.target.starter().is_none();
        self.check_restore_settings(
            &new.build,
            job_graph,
            new.claim_mode,
            (is_enforced, self.is_rollback),
        );
    }

    /// The same for the build that a rollback would start, before the upgrade.
    pub fn check_old_restore(
        &mut self,
        old: &Build,
        reading: Option<&Reading>,
        uses_changelog: bool,
    ) {
        let claim_mode = old.options.spec.as_ref().map(settings::claim_mode);
        if uses_changelog && claim_mode == Some(ClaimMode::NoClaim) {
            self.add(changelog::needs_mode_in_spec(&old.name()).about("rollback"));
        }
        if self.here.cluster.target.starter().is_some() {
            let job_graph = reading.and_then(Reading::seen);
            self.check_restore_settings(
                old,
                job_graph,
                claim_mode.unwrap_or_default(),
                (false, true),
            );
        }
    }

    fn check_restore_settings(
        &mut self,
        build: &Build,
        job_graph: Option<&JobGraph>,
        claim_mode: ClaimMode,
        (is_enforced, is_old_build): (bool, bool),
    ) {
        let Some(JobGraph { options, .. }) = job_graph else { return };
        let finding =
            main_method::restore_settings(&build.name(), options, claim_mode, is_enforced);
        // An old build that only claims its savepoint does come back, which matters more.
        let comes_back = is_old_build && !options.restore.keys().any(|key| key.ends_with(".path"));
        self.add_all(finding.map(|it| if comes_back { it.as_warning() } else { it }));
    }

    pub fn check_config(&mut self, build: &Build, reading: Option<&Reading>) {
        let target = &self.there.cluster.target;
        let kind = target.operator().map(|operator| operator.kind());
        let is_on_session = target.starter().is_none() || kind == Some(ResourceKind::SessionJob);
        let fates = reading.and_then(Reading::seen).map(|job_graph| &job_graph.options);
        self.add_all(config::judge(
            &Vec::from_iter(build.options.config.keys()),
            fates,
            is_on_session,
        ));
    }
}

/// Whether each file of a snapshot is there. With `is_latest` it is a running job's checkpoint.
/// Without `storage`, this machine has already proved unable to reach it.
pub async fn check_files(
    storage: Option<&Storage>,
    cluster: Option<&Cluster>,
    path: &str,
    is_latest: bool,
) -> Finding {
    let own = match storage {
        Some(storage) if is_latest => savepoint::inventory_of_latest(storage, path).await,
        Some(storage) => savepoint::inventory(storage, path).await,
        None => Err(format!("cannot read {path}")),
    };
    let clusters = match cluster.filter(|_| !own.as_ref().is_ok_and(|it| it.damaged.is_empty())) {
        Some(cluster) => Some(
            cluster.inquire(graph::verifying(&savepoint::metadata_file(path), is_latest)).await,
        ),
        None => None,
    };
    snapshot_files::judge(&own, clusters.as_ref())
}

fn uses_changelog(build: &Build, job_graph: Option<&JobGraph>, has_used_it: bool) -> bool {
    let config = build.options.config.iter().map(|(key, value)| (key.clone(), value.to_string()));
    match job_graph {
        Some(job_graph) => job_graph.settings.uses_changelog,
        None => changelog::is_enabled_by(&config.collect()).unwrap_or(has_used_it),
    }
}
