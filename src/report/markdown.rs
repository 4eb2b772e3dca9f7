//! The report for a ticket.

use super::{Document, Line, Section};
use crate::base::words;

pub fn markdown(document: &Document) -> String {
    let message = document.message.as_deref().map(|message| format!(": {}", text(message)));
    let mut parts = vec![
        format!("# {}", text(&document.title())),
        format!("**{}**{}", document.ending(), message.unwrap_or_default()),
        text(&document.byline()),
    ];
    parts.extend(document.sections.iter().map(|section| table(document, section)));
    let files = document.journals.iter().map(|it| format!("- The {}: {}", it.kind, text(&it.file)));
    parts.push(format!(
        "## Evidence\n\nLines are those of these journals.\n\n{}",
        files.collect::<Vec<_>>().join("\n")
    ));
    parts.join("\n\n") + "\n"
}

fn table(document: &Document, Section { title, columns, lines }: &Section) -> String {
    let row = |line: &Line| {
        let evidence: Vec<_> = line.evidence.iter().map(|it| document.cite(it)).collect();
        let verdict = line.verdict.map(words::name_of).unwrap_or_default();
        let cells = [&*line.label].into_iter().chain(line.shown()).map(text);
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

/// Nothing in it can make a link, a tag, a mention or another cell.
fn text(plain: &str) -> String {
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
