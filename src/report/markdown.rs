//! Renders the report as Markdown, for example for a ticket.

use super::{AcceptanceReport, ReportLine, Section};
use crate::base::words;

pub fn markdown(document: &AcceptanceReport) -> String {
    let message = document.message.as_deref().map(|message| format!(": {}", escape(message)));
    let mut parts = vec![
        format!("# {}", escape(&document.title())),
        format!("**{}**{}", document.outcome_text(), message.unwrap_or_default()),
        escape(&document.byline()),
    ];
    parts.extend(document.sections.iter().map(|section| table(document, section)));
    let files =
        document.journals.iter().map(|it| format!("- The {}: {}", it.kind, escape(&it.file)));
    parts.push(format!(
        "## Evidence\n\nThe line numbers refer to these journals.\n\n{}",
        files.collect::<Vec<_>>().join("\n")
    ));
    parts.join("\n\n") + "\n"
}

fn table(document: &AcceptanceReport, Section { title, columns, lines }: &Section) -> String {
    let row = |line: &ReportLine| {
        let evidence: Vec<_> = line.evidence.iter().map(|it| document.cite(it)).collect();
        let verdict = line.verdict.map(words::name_of).unwrap_or_default();
        let cells = [&*line.label].into_iter().chain(line.display_values()).map(escape);
        format!(
            "\n| {} | {verdict} | {} |",
            cells.collect::<Vec<_>>().join(" | "),
            evidence.join(", ")
        )
    };
    let (rule, rows) =
        ("|---".repeat(columns.len() + 3), lines.iter().map(row).collect::<String>());
    format!("## {title}\n\n| | {} | Verdict | Evidence |\n{rule}|{rows}", columns.join(" | "))
}

/// Escapes text so that it cannot form a link, an HTML tag, a mention or another table cell.
pub fn escape(plain: &str) -> String {
    let plain = words::inert(plain);
    let mut escaped = String::with_capacity(plain.len());
    for (at, character) in plain.char_indices() {
        let is_link = character == ':' && plain[at..].starts_with("://")
            || plain[at..].starts_with('.') && plain[..at].ends_with("www");
        escaped.extend((is_link || "\\`*_[]<>|~&#!@$".contains(character)).then_some('\\'));
        escaped.push(character);
    }
    escaped
}
