//! The preflight of `deploy`, a job's first start.

use super::build::resolve_build;
use super::gather::{self, Evidence, SnapshotEvidence};
use super::{Draft, Proposal, judge};
use crate::base::Result;
use crate::checks::Check;
use crate::checks::before::job;
use crate::checks::input::InputReplay;
use crate::checks::state::{self, StateAssignment};
use crate::engine::job_context::JobContext;
use crate::engine::machine::RunCommand;
use crate::engine::{RunResult, Summary};
use crate::journal::{NewJob, Outcome, RunKind, StateSource};
use crate::runbook::{ClaimMode, Hook};
use crate::savepoint::ReadDepth;

pub async fn propose(context: &JobContext<'_>, path: Option<&str>) -> Result<Proposal> {
    let (runbook, history) = (context.env.runbook, &context.history);
    let (keys, _) = (runbook.to()?, runbook.brokers()?);
    let build = resolve_build(context, &keys).await?;
    let mut draft = Draft::begin(
        context,
        RunKind::Deploy,
        &[Hook::AfterStart, Hook::Validate, Hook::OnSuccess],
    )
    .await?;
    let origin = path.map_or(StateSource::Empty, |path| StateSource::Savepoint(path.to_owned()));
    let candidates = draft.candidates(context);

    if let [running] = &candidates[..]
        && let Some(run) = history.newest_first().find(|run| run.involves(&running.id))
        && let Some(new) = run.first.cutover.new.as_ref().filter(|_| run.kind == RunKind::Deploy)
        && new.build.is_same_as(&build)
        && new.origin == origin
    {
        if history.unfinished().is_some_and(|unfinished| unfinished.id == run.id) {
            return Ok(Proposal::Continue(RunCommand::Continue));
        }
        let result = RunResult { job_id: Some(running.id.clone()), ..RunResult::default() };
        return Ok(Summary::new(Outcome::Unchanged, format!("{} already runs", build.name()))
            .with(result)
            .into());
    }
    draft.add([job::absent(&draft.plan.selector, &Vec::from_iter(&candidates))]);
    if draft.observe(candidates.first().cloned()).await?.is_some() {
        return Ok(draft.into());
    }

    draft.set_destination(context, runbook.destination()?.as_ref()).await?;
    let build =
        build.with_default_parallelism(history.last_build().map_or(1, |last| last.parallelism));
    let contested = history.contested(&draft.destination.jobs);
    let mut new =
        NewJob { claim_mode: keys.claim_mode, ..draft.new_job(history, build, origin, contested) };
    let state = match path {
        Some(path) => gather::given_state(context, &draft, path, ReadDepth::States).await,
        None => SnapshotEvidence::none("there is no state yet"),
    };
    let evidence = gather::evidence(context, &draft, state, &new, None).await?;
    judge_deploy(&mut draft, &mut new, &evidence, &keys.drop_state);
    draft.cutover.new = Some(new);
    Ok(draft.into())
}

fn judge_deploy(draft: &mut Draft, new: &mut NewJob, evidence: &Evidence, drops: &[String]) {
    let restores = new.origin != StateSource::Empty;
    if restores && new.claim_mode == ClaimMode::Claim {
        let message = "`claim-mode: claim` lets the job delete this savepoint";
        draft.add([Check::RollbackReady
            .fail(message)
            .hint("to allow that, add `rollback-ready` to `accept`")]);
    }
    judge::start(draft, new, evidence, Default::default());
    judge::new_release(draft, new, &evidence.new);
    let Some(built) = evidence.new.built() else { return };
    let (drops, checks): (_, fn(&StateAssignment) -> _) = match restores {
        true => (drops, state::against_savepoint),
        false => (&[][..], |assignment| state::judge_practices(assignment, false)),
    };
    let (findings, mapping) =
        judge::state(evidence.state.for_checks(), built, (drops, "to.drop-state"), checks);
    new.state_mapping = mapping;
    draft.add(findings);
    let input = InputReplay::of(evidence.new.job_graph());
    if restores && input.is_impossible() {
        let message = format!(
            "input is lost if a job has already run on from this savepoint: {}",
            input.reason
        );
        draft.add([Check::InputReplay.warn(message)]);
    }
}
