//! The preflight of `rollback --keep-progress`.

use super::{gather, image, rollback_point};
use crate::base::Result;
use crate::checks::Check;
use crate::checks::duplicates::Written;
use crate::engine::job_context::JobContext;
use crate::flink::SavepointMode;
use crate::journal::{NewJob, StateSource};
use crate::planning::keep_progress::{self, Allowance, KeepProgress, PLAIN_ROLLBACK};
use crate::planning::{Draft, RollbackPoint};

pub(super) async fn check(
    context: &JobContext<'_>,
    mut draft: Draft,
    point: &RollbackPoint<'_>,
    keep: &KeepProgress,
) -> Result<Draft> {
    let Some(old) = draft.observed.clone().filter(|old| old.job.is_live()) else {
        draft.add([Check::JobFound
            .fail("no job runs, so there is no progress to keep")
            .hint(PLAIN_ROLLBACK)]);
        return Ok(draft);
    };
    draft.add([old.health()].map(|it| if it.failed() { it.hint(PLAIN_ROLLBACK) } else { it }));
    let build = rollback_point::old_build(context, &mut draft, point).await?;
    let (build, _) = image::unpack(context, build, None).await?;
    let mut new = NewJob {
        expected_size: gather::state_size(context, &old).await?,
        replays: Some(Written::Nothing),
        ..draft.new_job(&context.history, build, StateSource::Stop, None)
    };
    draft.plan_stop(&context.history, Some(SavepointMode::Stop));
    let state = gather::running_state(context, &draft, &old, true).await?;
    // The running build only supplies names for the state, so it is not judged itself.
    let running = context.history.start_of(&old.job.id).map(|(_, build)| build);
    if let Allowance::Named(named) = &keep.drop_state {
        new.state_mapping.drops.clone_from(named);
    }
    let evidence = gather::evidence(context, &draft, state, &mut new, running).await?;

    keep_progress::judge(&mut draft, &mut new, (&old, point, keep), &evidence);
    draft.cutover.new = Some(new);
    Ok(draft)
}
