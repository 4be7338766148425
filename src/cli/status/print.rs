//! Draws what `status` found. Colour is stripped on the way out unless that is a terminal.

use anstyle::{AnsiColor, Style};

use crate::cluster::health::Health;
use crate::preview::status::{Detail, ObjectRow, RolloutStage, Row, Standing, age};

const HEADER: [&str; 10] =
    ["NAMESPACE", "KIND", "NAME", "READY", "HEALTH", "SYNCED", "REVISION", "CHART", "AGE", "MESSAGE"];

/// A table that is printed in parts. Its columns only ever widen, so that later rows line up with earlier ones.
#[derive(Default)]
pub struct Table {
    /// `None` until the header is printed, with the first rows.
    widths: Option<[usize; HEADER.len()]>,
}

impl Table {
    pub fn lines(&mut self, rows: &[Row]) -> String {
        if rows.is_empty() {
            return String::new();
        }
        let header = self.widths.is_none().then(|| HEADER.map(String::from));
        align(header.into_iter().chain(rows.iter().map(cells)).collect(), self.widths.get_or_insert_default())
    }
}

pub fn table(rows: &[Row]) -> String {
    if rows.is_empty() { "No resources found.\n".into() } else { Table::default().lines(rows) }
}

fn cells(row: &Row) -> [String; HEADER.len()] {
    [
        row.namespace.clone(),
        row.kind.clone(),
        row.name.clone(),
        truth(row.ready),
        standing(row),
        truth(row.synced),
        row.revision.map(|revision| revision.to_string()).unwrap_or_default(),
        row.chart_version.clone(),
        age(row.created),
        row.message.lines().next().unwrap_or_default().into(),
    ]
}

pub fn deleted(row: &Row) -> String {
    format!("\n{}/{} is deleted.\n", row.kind, row.name)
}

pub fn detail(detail: &Detail) -> String {
    let mut sections = vec![summary(detail)];
    if !detail.outputs.is_empty() {
        let output = |(name, value): (&String, &serde_json::Value)| {
            [name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned)]
        };
        let header = ["OUTPUT", "VALUE"].map(String::from);
        sections.push(columns(std::iter::once(header).chain(detail.outputs.iter().map(output)).collect()));
    }
    sections.push(tree(detail));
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

fn summary(detail: &Detail) -> String {
    let row = &detail.row;
    let advice = detail.way_out().advice();
    let is_queued = row.ready && row.rollout == Some(RolloutStage::Waiting);
    let unreadable_children = detail.all_objects().into_iter().find_map(|object| object.unreadable.clone());
    let lines = [
        ("Release:", detail.release.clone()),
        ("Ready:", Some(format!("{}: {}", truth(row.ready), row.message))),
        ("Way out:", (!row.ready && !advice.is_empty()).then_some(advice)),
        ("Rollout:", is_queued.then(|| "the release is waiting for others before it upgrades".into())),
        ("Tests:", detail.tests.clone()),
        ("Chart:", detail.chart_warning.clone()),
        ("Last error:", detail.last_error.clone().filter(|error| !row.message.contains(error))),
        ("Cannot read:", detail.unreadable.clone().or(unreadable_children)),
    ];
    columns(lines.into_iter().filter_map(|(label, value)| Some([label.to_owned(), value?])).collect())
}

fn tree(Detail { row, objects, hooks, .. }: &Detail) -> String {
    let sync = if row.synced { "Synced" } else { "OutOfSync" };
    let mut lines = vec![[format!("{}/{}", row.kind, row.name), standing(row), sync.into(), String::new()]];
    let count = objects.len() + hooks.len();
    for (index, object) in objects.iter().chain(hooks).enumerate() {
        add_branch(&mut lines, object, &row.namespace, "", index + 1 == count);
    }
    columns(lines)
}

/// `namespace` is that of the object's parent, and `indent` what stands before the parent's own line.
fn add_branch(lines: &mut Vec<[String; 4]>, object: &ObjectRow, namespace: &str, indent: &str, is_last: bool) {
    let (branch, below) = if is_last { ("└─", "   ") } else { ("├─", "│  ") };
    let mut title = format!("{indent}{branch} {}/{}", object.kind, object.name);
    if !object.namespace.is_empty() && object.namespace != namespace {
        title += &format!(" in {}", object.namespace);
    }
    let sync = match object.sync {
        Some(sync) => format!("{sync:?}"),
        None if object.hook_events.is_empty() => String::new(),
        None => "Hook".into(),
    };
    lines.push([title, health(object.health), sync, object.message.clone()]);

    let indent = format!("{indent}{below}");
    for (index, child) in object.children.iter().enumerate() {
        let is_last = index + 1 == object.children.len() && object.more_children.is_none();
        add_branch(lines, child, &object.namespace, &indent, is_last);
    }
    if let Some(more) = object.more_children {
        lines.push([format!("{indent}└─ and {more} more"), String::new(), String::new(), String::new()]);
    }
}

fn columns<const N: usize>(rows: Vec<[String; N]>) -> String {
    align(rows, &mut [0; N])
}

/// Widens `widths` to fit the rows.
fn align<const N: usize>(rows: Vec<[String; N]>, widths: &mut [usize; N]) -> String {
    // Messages come from charts and clusters, and must not drive the terminal.
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| cell.replace(char::is_control, " "))).collect();
    for (at, width) in widths.iter_mut().enumerate() {
        *width = rows.iter().map(|row| row[at].chars().count()).fold(*width, usize::max);
    }
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(*widths).enumerate().map(|(at, (cell, width))| {
            let style = style(cell);
            if at + 1 == N {
                return format!("{style}{cell}{style:#}");
            }
            let cell = if cell.is_empty() { "-" } else { cell };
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

fn standing(row: &Row) -> String {
    match Standing::of(row) {
        Standing::Unknown => String::new(),
        known => known.as_str().into(),
    }
}

fn health(health: Option<Health>) -> String {
    health.map(|health| format!("{health:?}")).unwrap_or_default()
}
