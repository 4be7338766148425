//! Prints the result of `diff --all`.

use std::process::ExitCode;
use std::sync::Arc;

use anstream::println;
use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::{FAILURE, Output, print_diff};
use crate::cli;
use crate::preview::Forecaster;
use crate::preview::fleet::{self, Counts, Fleet, Group, Name, Outcome};
use crate::scaffold::{self, Rules};
use crate::watches::Watch;

/// The text names this many resources of a group. The JSON names all.
const MAX_NAMED: usize = 10;

pub async fn diff(
    forecaster: &Forecaster<'_>,
    watches: &[Arc<Watch>],
    namespace: Option<&str>,
    output: Output,
) -> cli::Outcome {
    let members = fleet::members(forecaster.local, watches, namespace).await?;
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} resources").expect("the layout is a constant");
    let progress = ProgressBar::new(members.len() as u64).with_style(style);
    let fleet = Fleet::forecast(forecaster, &members, &progress).await;
    progress.finish_and_clear();

    let (counts, lacking) = (fleet.counts(), scaffold::lacking_rights(&fleet.usage));
    match output {
        Output::Text => print(&fleet.groups, &counts, lacking.as_ref()),
        Output::Json => {
            let result = json!({"counts": counts, "groups": fleet.groups, "missingRights": lacking.as_ref().map(Rules::to_json)});
            println!("{result:#}");
        }
    }
    Ok(ExitCode::from(if counts.failing > 0 { FAILURE } else { u8::from(counts.changed > 0) }))
}

fn print(groups: &[Group], counts: &Counts, lacking: Option<&Rules>) {
    let bold = Style::new().bold();
    for Group { resources, outcome } in groups {
        let headline = |style: Style, what: &str| {
            println!("{style}{} {what}:{style:#} {}", count(resources.len()), names(resources))
        };
        match outcome {
            Outcome::Unchanged { notes } if notes.is_empty() => continue,
            Outcome::Unchanged { notes } => {
                headline(bold, "would not change");
                notes.iter().for_each(|note| println!("Note: {note}"));
            }
            Outcome::Changed { diff, notes, restarts_pods } => {
                headline(bold, if *restarts_pods { "would change, with Pods restarted" } else { "would change" });
                print_diff(diff);
                notes.iter().for_each(|note| println!("Note: {note}"));
            }
            Outcome::Failing { error } => {
                headline(AnsiColor::Red.on_default().bold(), "would fail");
                println!("{error}");
            }
        }
        println!();
    }
    let Counts { unchanged, changed, pods_restarted, failing } = counts;
    let total = count(unchanged + changed + failing);
    println!(
        "{bold}{total}:{bold:#} {unchanged} unchanged, {changed} changed, {pods_restarted} with Pods restarted, {failing} failing"
    );
    match lacking {
        Some(rules) if !rules.is_empty() => {
            println!(
                "\nThe role in config/rbac lacks these rights, which `helm-operator update api` adds:\n{}",
                rules.to_yaml().trim_end()
            );
        }
        None if *changed > 0 => println!("The role was not checked, because config/rbac has none."),
        Some(_) | None => {}
    }
}

fn count(resources: usize) -> String {
    format!("{resources} resource{}", if resources == 1 { "" } else { "s" })
}

fn names(resources: &[Name]) -> String {
    let named: Vec<_> = resources.iter().take(MAX_NAMED).map(Name::to_string).collect();
    match resources.len() - named.len() {
        0 => named.join(", "),
        more => format!("{}, and {more} more", named.join(", ")),
    }
}
