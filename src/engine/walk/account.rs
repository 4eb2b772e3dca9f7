//! How a run ended: its outcome, its last record and its summary.

use super::{Executor, Halt, Walk};
use crate::base::Problem;
use crate::checks::Finding;
use crate::engine::{Summary, status};
use crate::journal::{Outcome, Record, Run, RunKind, StartState};

impl Executor<'_> {
    pub(super) async fn conclude(&self, result: Walk) -> Summary {
        let run = self.run();
        let can_resume = !matches!(result, Err(Halt::Stuck(_)));
        let (outcome, account) = match result {
            Ok(()) => success(&run),
            Err(halt) => failure(&run, halt),
        };
        let mut summary = Summary::of_run(self.site.context, &run, outcome, account, can_resume);
        let warnings = &self.site.context.warnings;
        warnings.record(&self.journal);
        let _ = self.journal.write(Record::Ended { outcome, message: summary.headline() });
        if let Err(problem) = self.journal.sync().await {
            let resume = self.site.context.command("resume", &[]);
            self.site.warn(format!("the record of this run is incomplete: {}", problem.message));
            // Or it would be written later, to a journal that lacks the records before it.
            warnings.record(&self.journal);
            summary
                .account
                .hints
                .push(format!("to complete the record, once the store is back: {resume}"));
        }
        if run.kind == RunKind::Rehearsal {
            summary.job_id = run.first.parent().cloned();
            summary.state = summary.job_id.as_ref().map(|job| format!("Job {job} was not touched"));
        } else if run.kind == RunKind::Savepoint && outcome == Outcome::Done {
            summary.job_id = run.first.old_job().cloned();
        } else if outcome != Outcome::Done {
            let own = run.attempt().job().or(run.attempt().old_job());
            let (state, job_id) = status::what_runs(self.site, &self.plan.selector, own).await;
            summary.state = Some(match run.attempt().new_build() {
                Some(build) if job_id.is_some() && job_id.as_ref() == run.attempt().job() => {
                    format!("{state}, from {}", build.name())
                }
                _ => state,
            });
            summary.job_id = job_id;
        }
        if let Some(operator) = self.source().target.operator().filter(|_| run.has_acted()) {
            let spec = operator.resource().await.map(|resource| format!("{:#}", resource.spec()));
            summary.spec = spec.ok().map(|text| self.site.context.variables.mask(&text));
        }
        summary
    }
}

fn success(run: &Run) -> (Outcome, Problem) {
    let jar = run.attempt().new_build().map(|build| build.name()).unwrap_or_default();
    if run.is_side_by_side() || run.back.as_ref().is_some_and(|back| back.cutover.new.is_none()) {
        return (Outcome::RolledBack, why_turned_back(run, "the old job still runs"));
    }
    if run.back.is_some() {
        return (Outcome::RolledBack, why_turned_back(run, &format!("{jar} runs again")));
    }
    let message = match run.kind {
        RunKind::Upgrade => format!("upgraded to {jar}"),
        RunKind::Rollback => format!("rolled back to {jar}"),
        RunKind::Deploy => format!("deployed {jar}"),
        RunKind::Rehearsal => format!("{jar} has passed its rehearsal"),
        RunKind::Savepoint => "took a savepoint".to_owned(),
        RunKind::Retire => "drained and stopped the job".to_owned(),
    };
    (Outcome::Done, Problem::new(message))
}

fn failure(run: &Run, halt: Halt) -> (Outcome, Problem) {
    let is_stillborn =
        run.kind == RunKind::Deploy && matches!(run.first.start, StartState::Rejected(_));
    match halt {
        Halt::Waiting => {
            (Outcome::AwaitingPromotion, Problem::new("green is healthy and has caught up"))
        }
        Halt::Failed(problem) | Halt::Unsure(problem) | Halt::Stuck(problem)
            if run.kind == RunKind::Rehearsal =>
        {
            (Outcome::Refused, problem.under("the rehearsal failed"))
        }
        Halt::Refused(problem) if !run.has_acted() => (Outcome::Refused, problem),
        Halt::Broken(problem) if !run.has_acted() => (Outcome::Error, problem),
        // A plain savepoint stops nothing, and nobody has to resume it.
        Halt::Unsure(problem) | Halt::Stuck(problem) if run.kind == RunKind::Savepoint => {
            (Outcome::Refused, problem)
        }
        Halt::Failed(problem) if is_stillborn => (Outcome::Refused, problem),
        Halt::Refused(problem)
        | Halt::Failed(problem)
        | Halt::Unsure(problem)
        | Halt::Stuck(problem)
        | Halt::Broken(problem) => {
            if run.back.is_none() {
                return (Outcome::NeedsAttention, problem);
            }
            let mut account = why_turned_back(run, "the rollback is not complete");
            account.details.push(problem.message);
            account.details.extend(problem.details);
            account.hints.extend(problem.hints);
            (Outcome::NeedsAttention, account)
        }
    }
}

/// The failed checks, or with none, those that were still open at the deadline.
fn why_turned_back(run: &Run, ending: &str) -> Problem {
    let findings = &run.first.findings;
    let any_failed = findings.iter().any(Finding::failed);
    let reasons = findings.iter().filter(|f| if any_failed { f.failed() } else { f.is_blocking() });
    let jar = run.first.new_build().map(|build| build.name()).unwrap_or_default();
    let fate = if run.is_side_by_side() && !findings.iter().any(Finding::is_blocking) {
        "was given up"
    } else {
        "failed"
    };
    Finding::problem(&format!("{jar} {fate}, and {ending}"), reasons)
}
