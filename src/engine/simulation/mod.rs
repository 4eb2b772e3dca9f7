//! The engine against a model of the cluster, under thousands of seeded schedules of faults.
//!
//! `contract` holds the model to real Flink. `SEEDS=17..18 cargo test simulation` replays one
//! schedule, and a wider range looks further.

mod contract;
mod faults;
mod model;
mod process;

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::sleep;

use self::faults::Weather;
use self::process::{World, runbook};
use super::Summary;
use crate::base::JobId;
use crate::checks::duplicates::Duplicates;
use crate::journal::Outcome;
use crate::runbook::Runbook;

const BUILDS: [&str; 4] = ["v2", "v2", "unrestorable", "crashing"];
const CALM: Weather = Weather { faults: 0.0, killed_at: None, failover_at: None };
/// More than an upgrade with its own rollback has.
const MOMENTS: u32 = 80;
/// Longer than any request is late.
const SETTLING: Duration = Duration::from_secs(120);

/// One schedule: `v1` runs, and the runbooks upgrade it to `build`.
struct Schedule<'a> {
    world: World,
    random: Rng,
    build: &'static str,
    ours: &'a Runbook,
    /// The same, with a `state` of its own.
    theirs: &'a Runbook,
    /// The processes that have said that they changed nothing.
    other_jobs: std::cell::RefCell<Vec<usize>>,
}

fn simulate(seeds: Range<u64>, script: impl AsyncFn(&mut Schedule)) {
    let chosen = std::env::var("SEEDS").ok().map(|range| {
        let (start, end) = range.split_once("..").expect("SEEDS=START..END");
        start.parse().unwrap()..end.parse().unwrap()
    });
    let folder = tempfile::tempdir().unwrap();
    let runbooks =
        BUILDS.map(|build| ["ours", "theirs"].map(|team| runbook(folder.path(), team, build)));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    for seed in chosen.unwrap_or(seeds) {
        runtime.block_on(async {
            let mut random = Rng::with_seed(seed);
            let index = random.usize(..BUILDS.len());
            let ([ours, theirs], world) = (&runbooks[index], World::new(seed));
            world.model.borrow_mut().start(JobId::derived("v1").to_string(), "v1", 0, None);
            sleep(Duration::from_millis(random.u64(1000..3000))).await;
            let (build, other_jobs) = (BUILDS[index], Default::default());
            let mut schedule = Schedule { world, random, build, ours, theirs, other_jobs };
            script(&mut schedule).await;
            schedule.recover().await;
        });
    }
}

impl Schedule<'_> {
    #[track_caller]
    fn assert(&self, holds: bool, promise: &str) {
        assert!(
            holds,
            "seed {}: {promise}\n{}",
            self.world.seed,
            self.world.log.borrow().join("\n")
        );
    }

    fn weather(&mut self) -> Weather {
        let mut moment = |chance| (self.random.f32() < chance).then(|| self.random.u32(1..MOMENTS));
        let (killed_at, failover_at) = (moment(0.5), moment(0.2));
        Weather { faults: self.pick(&[0.0, 0.05, 0.2]), killed_at, failover_at }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// Runs a command, and holds its account to the truth.
    async fn run(&self, runbook: &Runbook, line: &str, weather: Weather) -> Option<Summary> {
        let (process, summary) = self.world.run(runbook, line, weather).await;
        let summary = summary?;
        let mut model = self.world.model.borrow_mut();
        model.advance();
        self.assert(model.broken_promises.is_empty(), &model.broken_promises.join(", "));
        let job = summary
            .job_id
            .as_ref()
            .map(|id| model.jobs.iter().rfind(|job| job.id == id.to_string()));
        let verb = line.split(' ').next().unwrap_or_default();
        match (summary.outcome, verb) {
            (_, "status" | "unlock") | (Outcome::NeedsAttention, _) => {}
            (Outcome::Refused | Outcome::Error | Outcome::Unchanged, _) => {
                self.other_jobs.borrow_mut().push(process);
            }
            (Outcome::AwaitingPromotion, _) => self.assert(false, "nothing runs beside the job"),
            (Outcome::Done | Outcome::RolledBack, _) => {
                let message = &summary.account.message;
                let is_back = summary.outcome == Outcome::RolledBack
                    || verb == "rollback"
                    || message.starts_with("rolled back");
                let expected = if is_back { "v1" } else { "v2" };
                let is_true = job.flatten().is_some_and(|job| job.build == expected);
                // The cluster may be out of reach by the time that it is asked what runs.
                self.assert(
                    is_true || job.is_none() && is_back,
                    "the job that it names is another build",
                );
                if let Some(id) = &summary.job_id {
                    let denies = summary.duplicates.is_none_or(|said| said == Duplicates::None)
                        && verb != "deploy";
                    self.assert(!(denies && model.repeats_output(id)), "it hides duplicates");
                }
            }
        }
        Some(summary)
    }

    /// Follows the hints, as a person would, until the job is well. Then nothing may change.
    async fn recover(&mut self) {
        self.world.model.borrow_mut().fails_savepoints = false;
        if self.random.bool() {
            sleep(SETTLING).await;
        }
        self.run(self.ours, "unlock", CALM).await;
        let mut line = "status".to_owned();
        for _ in 0..5 {
            let summary = self.run(self.ours, &line, CALM).await.expect("nothing kills it");
            if !matches!(summary.outcome, Outcome::NeedsAttention | Outcome::Refused) {
                break;
            }
            let commands = summary
                .account
                .hints
                .iter()
                .filter_map(|hint| Some(hint.split_once(": flinkup ")?.1));
            // Nobody deploys a build that is known to be broken.
            let commands: Vec<_> =
                commands.filter(|c| self.build == "v2" || !c.starts_with("deploy")).collect();
            if commands.is_empty() {
                break;
            }
            line = self.pick(&commands).to_owned();
            if summary.outcome == Outcome::NeedsAttention && self.random.bool() {
                line = commands[0].to_owned();
            }
        }
        sleep(SETTLING).await;
        let mut model = self.world.model.borrow_mut();
        model.advance();
        self.assert(model.broken_promises.is_empty(), &model.broken_promises.join(", "));
        self.assert(model.jobs.iter().any(|job| job.is_live()), "no job runs in the end");
        let liar =
            self.other_jobs.borrow().iter().copied().find(|process| model.actors.contains(process));
        self.assert(liar.is_none(), &format!("process {liar:?} changed a job, and said otherwise"));
    }

    /// Up to two more commands in bad weather, of someone who has not read the hints.
    async fn flail(&mut self) {
        for _ in 0..self.random.u8(..3) {
            let (line, weather) = (self.pick(&["upgrade", "resume", "rollback"]), self.weather());
            self.run(self.ours, "unlock", CALM).await;
            self.run(self.ours, line, weather).await;
        }
    }
}

#[test]
fn a_kill_at_any_moment_is_finished_by_any_of_the_three_commands() {
    simulate(0..3 * u64::from(MOMENTS) * 3, async |schedule| {
        let seed = schedule.world.seed;
        let killed_at = Some((seed / 3) as u32 % MOMENTS + 1);
        schedule.run(schedule.ours, "upgrade", Weather { killed_at, ..CALM }).await;
        schedule.run(schedule.ours, "unlock", CALM).await;
        let line = ["upgrade", "resume", "rollback"][seed as usize % 3];
        let summary = schedule.run(schedule.ours, line, CALM).await.unwrap();
        schedule.assert(summary.outcome != Outcome::NeedsAttention, "a kill alone needs a person");
    });
}

#[test]
fn an_upgrade_keeps_its_promises_in_any_weather() {
    simulate(0..700, async |schedule| {
        schedule.world.model.borrow_mut().fails_savepoints = schedule.random.u8(..10) == 0;
        let weather = schedule.weather();
        schedule.run(schedule.ours, "upgrade", weather).await;
        schedule.flail().await;
    });
}

#[test]
fn a_rollback_keeps_its_promises_in_any_weather() {
    simulate(0..400, async |schedule| {
        schedule.run(schedule.ours, "upgrade", CALM).await;
        let (line, weather) =
            (schedule.pick(&["rollback", "rollback --cancel"]), schedule.weather());
        schedule.run(schedule.ours, line, weather).await;
        schedule.flail().await;
    });
}

#[test]
fn a_take_over_at_any_time_leaves_one_job() {
    simulate(0..300, async |schedule| {
        let (weather, delay) =
            (schedule.weather(), Duration::from_millis(schedule.random.u64(..3000)));
        let on_call = async {
            sleep(delay).await;
            schedule.run(schedule.ours, "rollback --take-over", CALM).await
        };
        tokio::join!(biased; schedule.run(schedule.ours, "upgrade", weather), on_call);
    });
}

#[test]
fn two_runs_with_no_state_in_common_never_both_submit() {
    simulate(0..200, async |schedule| {
        let lines = [(); 2].map(|()| schedule.pick(&["upgrade", "upgrade --from-checkpoint"]));
        let delay = Duration::from_millis(schedule.random.u64(..60));
        let second = async {
            sleep(delay).await;
            schedule.run(schedule.theirs, lines[1], CALM).await
        };
        let summaries = tokio::join!(biased; schedule.run(schedule.ours, lines[0], CALM), second);
        let model = schedule.world.model.borrow();
        let new: Vec<_> = model.jobs.iter().filter(|job| job.build == schedule.build).collect();
        schedule.assert(new.len() <= 1, "both have submitted");
        for (process, summary) in (1..).zip([summaries.0, summaries.1].into_iter().flatten()) {
            let is_own = new.first().is_some_and(|job| job.submitter == process);
            schedule
                .assert(summary.outcome != Outcome::Done || is_own, "it claims the other's job");
        }
    });
}
