//! Replays the rehearsal's input through the old and the new build, and compares their taps.

use super::rehearsal::{require, require_all};
use super::replay::{Replay, fetch, unreadable};
use super::start::may_drop_state;
use super::{Executor, StepResult, validate};
use crate::base::{TriggerId, words};
use crate::checks::Finding;
use crate::checks::beside::tapped_output;
use crate::diff::InputAccess;
use crate::graph::{InputRanges, Tap, TapFiles, TapLayout};
use crate::journal::{Record, TapPlan, TappedBuild};
use crate::runbook::ClaimMode;
use crate::taps::{self, SinkComparison, SinkFiles, SourceInput, TapReport};

/// The files from the old build, from the new build, and from the old build's second run.
type Outputs = (TapFiles, TapFiles, Option<TapFiles>);

/// Asks the rehearsal's first job how far it has read.
pub async fn choose_input(executor: &Executor<'_>) -> StepResult {
    let (run, cluster) = (executor.run(), executor.destination());
    let (Some(plan), Some(job), Some(new)) =
        (run.first.taps(), run.first.job(), &run.first.cutover.new)
    else {
        unreachable!("a job with taps has been validated");
    };
    // Each source writes its file when it hears that a checkpoint has completed. It has done so for
    // the validation's last checkpoint by the time that it takes part in another.
    let (trigger, timeout) = (TriggerId::random(), validate::timeout(executor, &run.first, new));
    cluster.flink().request_checkpoint(job, &trigger).await?;
    let _ = cluster.await_checkpoint(job, &trigger, timeout).await?;
    let input = fetch(cluster, &plan.folder_of(job)).await?.input(&plan.new).map_err(unreadable)?;
    let finding = tapped_output::input(&sources(executor, plan, &input));
    executor.journal.write(Record::InputChosen { input })?;
    require(executor, finding)
}

pub async fn compare_taps(executor: &Executor<'_>) -> StepResult {
    let run = executor.run();
    let Some(plan @ TapPlan { old: Some(old), .. }) = run.first.taps() else {
        unreachable!("the step applies only if there is an old build");
    };
    for job in run.rehearsal_jobs() {
        executor.destination().cancel_and_wait(job).await?;
    }
    let input = &run.side_by_side.input;
    let sinks = match compare_builds(executor, plan, old, input).await? {
        Ok(sinks) => sinks,
        Err(finding) => return require(executor, finding),
    };
    let sources = sources(executor, plan, input);
    let mut findings = tapped_output::outputs(&sinks);
    findings.extend(tapped_output::unknown_fields(&plan.options, &sinks));
    executor.record(Record::TapsCompared { taps: TapReport { sources, sinks }.into() });
    require_all(executor, findings)
}

async fn compare_builds(
    executor: &Executor<'_>,
    plan: &TapPlan,
    old: &TappedBuild,
    input: &InputRanges,
) -> StepResult<Result<Vec<SinkComparison>, Finding>> {
    let run = executor.run();
    let job = run.first.cutover.new.as_ref().expect("a rehearsal starts a job");
    let new_build = Replay {
        is_old: false,
        build: &job.build,
        layout: &plan.new,
        claim_mode: job.claim_mode,
        drops_state: may_drop_state(executor, &job.state_mapping, run.first.origin()).await.0,
        is_on_source: false,
    };
    let old_build = Replay {
        is_old: true,
        build: &old.build,
        layout: &old.layout,
        claim_mode: if old.uses_changelog { ClaimMode::Legacy } else { ClaimMode::NoClaim },
        drops_state: false,
        is_on_source: old.stays_on_source,
    };

    let free_slots = executor.destination().facts().await?.free_slots;
    let is_together = old.stays_on_source || free_slots >= old.layout.slots + plan.new.slots;
    let step = executor.env.step(match is_together {
        true => "Run both builds on the same input",
        false => "Run both builds on the same input, one after the other",
    });
    let (before, after) =
        (old_build.run(executor, plan, input), new_build.run(executor, plan, input));
    let results = match is_together {
        true => tokio::try_join!(before, after)?,
        false => (before.await?, after.await?),
    };
    let mut outputs = match results {
        (Ok(before), Ok(after)) => (before, after, None),
        // If both builds fail, that is no fault of the release.
        (Err(finding), _) | (_, Err(finding)) => return Ok(Err(finding)),
    };
    step.done("");
    let (taps, mut sinks) = (matching_taps(&old.layout, &plan.new), Vec::new());
    for pair in &taps {
        sinks.push(compare_sink(executor, plan, *pair, &outputs).await?);
    }
    if !sinks.iter().any(SinkComparison::differs) {
        return Ok(Ok(sinks));
    }

    // This run comes last, so that a field which follows the clock has another value in it.
    let step = executor.env.step("Run the old build again, to see what differs anyway");
    outputs.2 = match old_build.run(executor, plan, input).await? {
        Ok(files) => Some(files),
        Err(finding) => return Ok(Err(finding)),
    };
    for (pair, sink) in taps.into_iter().zip(&mut sinks).filter(|(_, sink)| sink.differs()) {
        *sink = compare_sink(executor, plan, pair, &outputs).await?;
    }
    let noise = sinks.iter().map(|sink| sink.noise.len() as u64).sum::<u64>();
    step.done(words::count(noise, "field"));
    Ok(Ok(sinks))
}

/// A name counts for more than an id, because the ids of SQL sinks follow the order of the queries.
fn matching_taps<'a>(old: &'a TapLayout, new: &'a TapLayout) -> Vec<[Option<&'a Tap>; 2]> {
    let mut unmatched: Vec<_> = old.taps.iter().collect();
    let mut pairs: Vec<_> = new.taps.iter().map(|tap| [None, Some(tap)]).collect();
    let rules: [fn(&Tap, &Tap) -> bool; 3] = [
        |a, b| a.name == b.name && a.ids.overlap(b.ids),
        |a, b| a.name == b.name,
        |a, b| a.ids.overlap(b.ids),
    ];
    for is_same in rules {
        for [old, new] in pairs.iter_mut().filter(|[old, _]| old.is_none()) {
            let at = unmatched.iter().position(|old| new.is_some_and(|new| is_same(old, new)));
            *old = at.map(|at| unmatched.remove(at));
        }
    }
    pairs.extend(unmatched.into_iter().map(|tap| [Some(tap), None]));
    pairs
}

async fn compare_sink(
    executor: &Executor<'_>,
    plan: &TapPlan,
    [old, new]: [Option<&Tap>; 2],
    (old_files, new_files, again): &Outputs,
) -> StepResult<SinkComparison> {
    let of =
        |files: &TapFiles, tap: Option<&Tap>| tap.map(|it| files.output(it)).unwrap_or_default();
    let files = SinkFiles {
        old: of(old_files, old),
        new: of(new_files, new),
        old_again: again.as_ref().map(|files| of(files, old)),
    };
    let env = executor.env;
    let access = InputAccess {
        storage: &env.storage,
        variables: &env.variables,
        brokers: None,
        kafka_properties: Default::default(),
    };
    let name = &new.or(old).expect("one of the builds has the tap").name;
    Ok(taps::compare(name, files, &plan.options, &access).await?)
}

/// A source that only the old build has is listed too, because it gets no input.
fn sources(executor: &Executor, plan: &TapPlan, input: &InputRanges) -> Vec<SourceInput> {
    let old = plan.old.iter().flat_map(|old| &old.layout.sources);
    let removed = old.filter(|source| plan.new.source_like(source).is_none());
    let all = plan.new.sources.iter().chain(removed).map(|source| {
        let ranges = input.get(&source.ids.id).into_iter().flatten();
        let offsets = ranges.clone().filter(|_| source.kafka.is_some());
        SourceInput {
            source: source.name.clone(),
            records: ranges.map(|(_, range)| range.records).sum(),
            offsets: offsets.map(|(it, range)| (executor.env.variables.mask(it), *range)).collect(),
        }
    });
    all.collect()
}
