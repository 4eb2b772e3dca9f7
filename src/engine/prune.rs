//! `prune`: removes old runs and their jars from the store.

use super::lock::locked;
use super::{Environment, Summary};
use crate::base::words;
use crate::journal::{Attempt, Outcome};

pub async fn prune(env: &Environment<'_>, keep: usize) -> Summary {
    locked(env, false, async |_| {
        let store = env.store()?;
        let history = store.history().await?;
        let prunable = store.prunable(&history, keep).await?;
        if prunable.runs.is_empty() && prunable.jars.is_empty() {
            return Ok(Summary::new(Outcome::Unchanged, "there is nothing to prune").with_empty());
        }
        let runs = words::count(prunable.runs.len() as u64, "run");
        let what = format!("{runs} and {}", words::count(prunable.jars.len() as u64, "jar"));
        if !env.confirm(&format!("Remove the oldest {what} from {}?", store.root())).await {
            return Ok(Summary::new(Outcome::Refused, "pruning was not confirmed").with_empty());
        }
        store.remove(&prunable).await?;
        // They are listed, because no journal names these savepoints any more.
        let savepoints =
            prunable.runs.iter().flat_map(|run| run.attempts()).filter_map(Attempt::saved_path);
        let details = savepoints.map(|path| format!("left in place: {path}")).collect();
        Ok(Summary {
            details,
            ..Summary::new(Outcome::Done, format!("removed {what}")).with_empty()
        })
    })
    .await
}
