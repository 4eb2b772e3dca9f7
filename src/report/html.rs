//! The report as one page, with no script and nothing that it has to fetch.

use super::plot::{self, Axis};
use super::timeline::Figure;
use super::{Document, Evidence, Line, Section, Source, UNMEASURED};
use crate::base::words;

pub fn html(document: &Document) -> String {
    let (title, ending) = (text(&document.title()), document.ending());
    let axis = Axis::of(document);
    let plots = [
        ("Lag", Figure::LagRecords),
        ("Checkpoint time", Figure::CheckpointMs),
        ("Checkpoint size", Figure::CheckpointBytes),
    ];
    let plots = plots.map(|(title, figure)| {
        let plot = plot::series(document, figure, &axis)
            .unwrap_or(format!("<p class=none>{UNMEASURED}</p>"));
        format!("<h3>{title}</h3>\n{plot}\n")
    });
    format!(
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
         <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{title}</title>\n<style>\n{}</style>\n<h1>{title}</h1>\n\
         <p><span class=\"badge {ending}\">{ending}</span> {}</p>\n<p class=none>{}</p>\n\
         <h2>Timeline</h2>\n{}\n{}{}<h2>Evidence</h2>\n{}</html>\n",
        include_str!("page.css"),
        text(document.message.as_deref().unwrap_or_default()),
        text(&document.byline()),
        plot::timeline(&document.timeline, &axis),
        plots.concat(),
        document.sections.iter().map(|it| section(document, it)).collect::<String>(),
        document.journals.iter().map(journal).collect::<String>(),
    )
}

fn section(document: &Document, Section { title, columns, lines }: &Section) -> String {
    let row = |line: &Line| {
        let cell = |value: &Option<String>| match value {
            Some(value) => format!("<td>{}", text(value)),
            None => format!("<td class=none>{UNMEASURED}"),
        };
        let link = |it: &Evidence| format!("<a href=\"#{}\">{}</a>", anchor(it), document.cite(it));
        let badge = line
            .verdict
            .map(words::name_of)
            .map(|it| format!("<span class=\"badge {it}\">{it}</span>"));
        format!(
            "<tr><th scope=row>{}{}<td>{}<td class=cite>{}\n",
            text(&line.label),
            line.values.iter().map(cell).collect::<String>(),
            badge.unwrap_or_default(),
            line.evidence.iter().map(link).collect::<Vec<_>>().join(", "),
        )
    };
    format!(
        "<h2>{title}</h2>\n<table>\n<tr><td><th>{}<th class=verdict>Verdict<th class=cite>Evidence\n{}</table>\n",
        columns.join("<th>"),
        lines.iter().map(row).collect::<String>(),
    )
}

fn journal(Source { run, kind, file, records }: &Source) -> String {
    let rows = records.iter().map(|it| {
        let id = anchor(&Evidence { run: run.clone(), line: it.line });
        format!("<tr id=\"{id}\"><th scope=row>line {}<td>{}<td>{:.3}\n", it.line, it.record, it.at)
    });
    format!("<h3>The {kind}: {}</h3>\n<table>\n{}</table>\n", text(file), rows.collect::<String>())
}

fn anchor(Evidence { run, line }: &Evidence) -> String {
    text(&format!("run-{run}-line-{line}"))
}

fn text(plain: &str) -> String {
    html_escape::encode_quoted_attribute(&words::inert(plain)).into_owned()
}
