//! `prune`.

use super::lock::locked;
use super::{Context, Summary};
use crate::base::{Problem, words};
use crate::journal::Outcome;

pub async fn prune(context: &Context<'_>, keep: usize) -> Summary {
    locked(context, false, async |_| {
        let store = context.store()?;
        let history = store.history().await?;
        let surplus = store.surplus(&history, keep).await?;
        if surplus.runs.is_empty() && surplus.jars.is_empty() {
            return Ok(Summary::says(Outcome::Unchanged, "there is nothing to prune"));
        }
        let runs = words::count(surplus.runs.len() as u64, "run");
        let what = format!("{runs} and {}", words::count(surplus.jars.len() as u64, "jar"));
        if !context.confirm(&format!("Remove the oldest {what} from {}?", store.root())).await {
            return Ok(Summary::says(Outcome::Refused, "pruning was not confirmed"));
        }
        store.remove(&surplus).await?;
        // Nothing else remembers these.
        let savepoints = surplus
            .runs
            .iter()
            .flat_map(|run| run.attempts())
            .filter_map(|attempt| attempt.saved_path());
        let details = savepoints.map(|path| format!("left in place: {path}")).collect();
        Ok(Summary::of(
            Outcome::Done,
            Problem { details, ..Problem::new(format!("removed {what}")) },
        ))
    })
    .await
}
