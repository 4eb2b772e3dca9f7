//! Renders the report as one HTML page that has no scripts and loads no other files.

use super::plot::{self, TimeAxis};
use super::timeline::SeriesMetric;
use super::{AcceptanceReport, CitedJournal, JournalReference, ReportLine, Section, UNMEASURED};
use crate::base::words;

pub fn html(document: &AcceptanceReport) -> String {
    let (title, ending) = (escape(&document.title()), document.outcome_text());
    let axis = TimeAxis::of(document);
    let plots = [
        ("Lag", SeriesMetric::LagRecords),
        ("Checkpoint time", SeriesMetric::CheckpointMs),
        ("Checkpoint size", SeriesMetric::CheckpointBytes),
    ];
    let plots = plots.map(|(title, metric)| {
        let plot = plot::series(document, metric, &axis)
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
        escape(document.message.as_deref().unwrap_or_default()),
        escape(&document.byline()),
        plot::timeline(&document.timeline, &axis),
        plots.concat(),
        document.sections.iter().map(|it| section(document, it)).collect::<String>(),
        document.journals.iter().map(journal).collect::<String>(),
    )
}

fn section(document: &AcceptanceReport, Section { title, columns, lines }: &Section) -> String {
    let row = |line: &ReportLine| {
        let cell = |value: &Option<String>| match value {
            Some(value) => format!("<td>{}", escape(value)),
            None => format!("<td class=none>{UNMEASURED}"),
        };
        let link = |it: &JournalReference| {
            format!("<a href=\"#{}\">{}</a>", anchor(it), document.cite(it))
        };
        let badge = line
            .verdict
            .map(words::name_of)
            .map(|it| format!("<span class=\"badge {it}\">{it}</span>"));
        format!(
            "<tr><th scope=row>{}{}<td>{}<td class=cite>{}\n",
            escape(&line.label),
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

fn journal(CitedJournal { run, kind, file, records }: &CitedJournal) -> String {
    let rows = records.iter().map(|it| {
        let id = anchor(&JournalReference { run: run.clone(), line: it.line });
        format!("<tr id=\"{id}\"><th scope=row>line {}<td>{}<td>{:.3}\n", it.line, it.record, it.at)
    });
    format!(
        "<h3>The {kind}: {}</h3>\n<table>\n{}</table>\n",
        escape(file),
        rows.collect::<String>()
    )
}

fn anchor(JournalReference { run, line }: &JournalReference) -> String {
    escape(&format!("run-{run}-line-{line}"))
}

fn escape(plain: &str) -> String {
    html_escape::encode_quoted_attribute(&words::inert(plain)).into_owned()
}
