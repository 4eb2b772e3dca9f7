//! Renders what `plan` has found as Markdown for a pull request, or as JUnit XML for CI.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::markdown::escape;
use crate::base::words::{self, inert};
use crate::checks::{Finding, Verdict};

/// The plan of one runbook.
pub struct PlanDocument<'a> {
    pub name: String,
    pub has_passed: bool,
    pub message: &'a str,
    pub details: &'a [String],
    pub findings: &'a [Finding],
    /// A fact with no label belongs to the one before it.
    pub facts: Vec<(&'static str, String)>,
    pub steps: &'a [String],
}

/// What needs no attention is folded, so that a comment stays short.
pub fn markdown(plans: &[PlanDocument]) -> String {
    let section = |plan: &PlanDocument| {
        let is_fine = |it: &&Finding| matches!(it.verdict, Verdict::Pass | Verdict::Skipped);
        let (fine, mut open): (Vec<_>, Vec<_>) = plan.findings.iter().partition(is_fine);
        open.sort_by_key(|finding| !finding.failed());
        let mut parts = vec![format!("### {}: {}", escape(&plan.name), escape(plan.message))];
        // The details of a refusal only repeat its findings.
        parts.extend(plan.details.iter().filter(|_| open.is_empty()).map(|it| escape(it)));
        parts.extend((!open.is_empty()).then(|| table(&open)));
        let title = words::count(fine.len() as u64, "other check");
        parts.extend((!fine.is_empty()).then(|| folded(&title, &table(&fine))));
        if !plan.steps.is_empty() {
            let row = |(label, text): &(_, String)| format!("\n| {label} | {} |", escape(text));
            let facts: String = plan.facts.iter().map(row).collect();
            let steps =
                (1..).zip(plan.steps).map(|(number, it)| format!("\n{number}. {}", escape(it)));
            parts.push(folded(
                "The plan",
                &format!("| | |\n|---|---|{facts}\n{}", String::from_iter(steps)),
            ));
        }
        parts.join("\n\n") + "\n"
    };
    plans.iter().map(section).collect::<Vec<_>>().join("\n")
}

fn table(findings: &[&Finding]) -> String {
    let row = |finding: &&Finding| {
        let verdict = words::name_of(finding.verdict);
        let verdict = if finding.failed() { format!("**{verdict}**") } else { verdict };
        let lines: Vec<_> = lines_of(finding).iter().map(|line| escape(line)).collect();
        format!("\n| {verdict} | {} | {} |", escape(&finding.key()), lines.join("<br>"))
    };
    format!(
        "| Verdict | Check | Finding |\n|---|---|---|{}",
        String::from_iter(findings.iter().map(row))
    )
}

fn folded(title: &str, content: &str) -> String {
    format!("<details><summary>{title}</summary>\n\n{content}\n\n</details>")
}

fn lines_of(finding: &Finding) -> Vec<String> {
    let accepted = finding.accepted.iter().map(|reason| format!("accepted: {reason}"));
    let hints = finding.hints.iter().map(|hint| format!("hint: {hint}"));
    [finding.message.clone()].into_iter().chain(accepted).chain(hints).collect()
}

/// There is one suite for each runbook. It has a failure exactly if `plan` exits with an error.
pub fn junit(plans: &[PlanDocument]) -> String {
    let mut report = Report::new("flinkup plan");
    for plan in plans {
        let case = |name: &str, verdict, lines: Vec<String>| {
            let mut status = match verdict {
                Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
                Verdict::Pass | Verdict::Warn => TestCaseStatus::success(),
                Verdict::Inconclusive | Verdict::Skipped => TestCaseStatus::skipped(),
            };
            let text = lines.iter().map(|line| inert(line)).collect::<Vec<_>>().join("\n");
            status.set_message(&*text);
            let mut case = TestCase::new(inert(name), status);
            case.set_classname(inert(&plan.name)).set_system_out(text);
            case
        };
        let verdict = if plan.has_passed { Verdict::Pass } else { Verdict::Fail };
        let mut suite = TestSuite::new(inert(&plan.name));
        suite.add_test_case(case(
            "outcome",
            verdict,
            [&[plan.message.into()], plan.details].concat(),
        ));
        suite.add_test_cases(
            plan.findings.iter().map(|it| case(&it.key(), it.verdict, lines_of(it))),
        );
        report.add_test_suite(suite);
    }
    report.to_string().expect("writing to memory cannot fail")
}
