//! Draws what `status` found. Colour is stripped on the way out unless that is a terminal.

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;

use crate::cluster::health::Health;
use crate::json;
use crate::preview::status::{Detail, Row};

pub fn table(rows: &[Row]) -> String {
    if rows.is_empty() {
        return "No resources found.\n".into();
    }
    let header = ["NAMESPACE", "KIND", "NAME", "READY", "HEALTH", "SYNCED", "REVISION", "CHART", "AGE", "MESSAGE"]
        .map(String::from);
    let line = |row: &Row| {
        let revision = row.revision.map(|revision| revision.to_string()).unwrap_or_default();
        let message = json::shorten(row.message.lines().next().unwrap_or_default().into(), 100);
        let [namespace, kind, name, chart] =
            [&row.namespace, &row.kind, &row.name, &row.chart_version].map(String::clone);
        [
            namespace,
            kind,
            name,
            truth(row.ready),
            health(row.health),
            truth(row.synced),
            revision,
            chart,
            age(row.created),
            message,
        ]
    };
    columns(std::iter::once(header).chain(rows.iter().map(line)).collect())
}

pub fn detail(detail: &Detail) -> String {
    let row = &detail.row;
    let summary = [
        ("Release:", detail.release.clone()),
        ("Ready:", Some(format!("{}: {}", truth(row.ready), row.message))),
        ("Tests:", detail.tests.clone()),
        ("Last error:", detail.last_error.clone()),
        ("Cannot read:", detail.unreadable.clone()),
    ];
    let summary = summary.into_iter().filter_map(|(label, value)| Some([label.to_owned(), value?]));

    let title = |kind: &str, namespace: &str, name: &str| match namespace {
        _ if namespace.is_empty() || namespace == row.namespace => format!("{kind}/{name}"),
        _ => format!("{kind}/{name} in {namespace}"),
    };
    let root = [
        title(&row.kind, "", &row.name),
        health(row.health),
        if row.synced { "Synced" } else { "OutOfSync" }.into(),
        String::new(),
    ];
    let branches = detail.objects.iter().enumerate().map(|(at, object)| {
        let branch = if at + 1 == detail.objects.len() { "└─" } else { "├─" };
        [
            format!("{branch} {}", title(&object.kind, &object.namespace, &object.name)),
            health(object.health),
            format!("{:?}", object.sync),
            object.message.clone(),
        ]
    });
    let mut sections = vec![columns(summary.collect())];
    if !detail.outputs.is_empty() {
        let output = |(name, value): (&String, &serde_json::Value)| {
            [name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned)]
        };
        let header = ["OUTPUT", "VALUE"].map(String::from);
        sections.push(columns(std::iter::once(header).chain(detail.outputs.iter().map(output)).collect()));
    }
    sections.push(columns(std::iter::once(root).chain(branches).collect()));

    if !detail.history.is_empty() {
        let header = ["REVISION", "AGE", "STATUS", "CHART", "DESCRIPTION"].map(String::from);
        let revisions = detail.history.iter().map(|entry| {
            [
                entry.revision.to_string(),
                age(entry.updated.parse().ok()),
                entry.status.as_str().into(),
                entry.chart.clone(),
                entry.description.clone(),
            ]
        });
        sections.push(columns(std::iter::once(header).chain(revisions).collect()));
    }
    sections.join("\n")
}

fn columns<const N: usize>(rows: Vec<[String; N]>) -> String {
    // Messages come from charts and clusters, and must not drive the terminal.
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| cell.replace(char::is_control, " "))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).enumerate().map(|(at, (cell, width))| {
            let style = style(cell);
            let cell = if cell.is_empty() && at + 1 < N { "-" } else { cell };
            format!("{style}{cell}{style:#}{:1$}", "", (width + 3).saturating_sub(cell.chars().count()))
        });
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

fn style(word: &str) -> Style {
    match word {
        "True" | "Healthy" | "Synced" | "deployed" => AnsiColor::Green.on_default(),
        "Progressing" | "Suspended" | "Drifted" | "OutOfSync" => AnsiColor::Yellow.on_default(),
        "False" | "Degraded" | "Missing" | "failed" => AnsiColor::Red.on_default(),
        _ => Style::new(),
    }
}

fn truth(holds: bool) -> String {
    if holds { "True" } else { "False" }.into()
}

fn health(health: Option<Health>) -> String {
    health.map(|health| format!("{health:?}")).unwrap_or_default()
}

fn age(since: Option<Timestamp>) -> String {
    match since.map(|since| Timestamp::now().duration_since(since).as_secs().max(0)) {
        None => String::new(),
        Some(seconds @ ..120) => format!("{seconds}s"),
        Some(seconds @ ..7200) => format!("{}m", seconds / 60),
        Some(seconds @ ..172_800) => format!("{}h", seconds / 3600),
        Some(seconds) => format!("{}d", seconds / 86_400),
    }
}
