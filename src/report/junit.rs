//! Renders the report as JUnit XML for CI. There is one test case for the outcome of the run, and
//! one for each line of the report.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{AcceptanceReport, ReportLine};
use crate::base::words::inert;
use crate::checks::Verdict;
use crate::journal::Outcome;

pub fn junit(document: &AcceptanceReport) -> String {
    let mut report = Report::new(inert(&document.title()));
    let verdict = match document.outcome {
        Some(Outcome::Done | Outcome::Unchanged | Outcome::AwaitingPromotion) => Verdict::Pass,
        Some(Outcome::Refused | Outcome::RolledBack) => Verdict::Fail,
        _ => Verdict::Inconclusive,
    };
    let values = vec![Some(format!(
        "{}: {}",
        document.outcome_text(),
        document.message.as_deref().unwrap_or_default()
    ))];
    let outcome = [ReportLine {
        label: "outcome".into(),
        values,
        verdict: Some(verdict),
        evidence: Vec::new(),
    }];
    let sections = document.sections.iter().map(|section| (section.title, &section.lines[..]));
    for (title, lines) in [("Run", &outcome[..])].into_iter().chain(sections) {
        let mut suite = TestSuite::new(title);
        suite.add_test_cases(lines.iter().map(|line| case(document, title, line)));
        report.add_test_suite(suite);
    }
    report.to_string().expect("writing to memory cannot fail")
}

fn case(document: &AcceptanceReport, section: &str, line: &ReportLine) -> TestCase {
    let mut status = match line.verdict {
        Some(Verdict::Fail) => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Some(Verdict::Inconclusive) => TestCaseStatus::non_success(NonSuccessKind::Error),
        Some(Verdict::Pass | Verdict::Warn) => TestCaseStatus::success(),
        None if !line.evidence.is_empty() => TestCaseStatus::success(),
        None | Some(Verdict::Skipped) => TestCaseStatus::skipped(),
    };
    let message = inert(&line.display_values().collect::<Vec<_>>().join(" | "));
    status.set_message(&*message);
    let evidence: String =
        line.evidence.iter().map(|it| format!(" [{}]", document.cite(it))).collect();
    let mut case = TestCase::new(inert(&line.label), status);
    case.set_classname(section).set_system_out(message + &evidence);
    case
}
