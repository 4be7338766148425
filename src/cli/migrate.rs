//! `helm-operator migrate`: shows or makes the edits that switch an operator-sdk project to this operator.

use std::process::ExitCode;

use anstream::println;
use anstyle::{AnsiColor, Style};
use clap::Args as _;

use super::diff::print_diff;
use super::{Outcome, run, runtime};
use crate::scaffold::migrate::{self, BaseImage, Migration, Options};

#[derive(clap::Args)]
pub struct Args {
    /// The image with this operator's binary that the Dockerfile is to use
    #[arg(long, value_name = "IMAGE")]
    base: Option<String>,
    /// Make the edits, all of them or none
    #[arg(long)]
    write: bool,
}

pub fn run(args: &Args) -> Outcome {
    let root = std::env::current_dir()?;
    // Clap would quote the value in its error, and by mistake that may hold a password.
    let base = args.base.as_deref().map(str::parse::<BaseImage>).transpose().map_err(|why| format!("--base: {why}"))?;
    let options = Options { base: base.as_ref(), refusal: &refusal };
    let migration = runtime::with_stack(|| migrate::plan(&root, &options))?;
    print(&migration);
    let (edits, to_do) = (migration.edits.len(), migration.to_do.len());
    if args.write {
        migration.write()?;
    }
    match edits {
        0 => println!("There is nothing to edit."),
        _ if args.write => println!("Made {}.", count(edits, "edit")),
        _ => println!("Nothing was written. Pass --write to make {}.", count(edits, "edit")),
    }
    if to_do > 0 {
        println!("That leaves {} for you to do.", count(to_do, "thing"));
    }
    if edits > 0 {
        println!("Before you roll out, `helm-operator diff --all` shows whether any release would be upgraded.");
    }
    Ok(ExitCode::SUCCESS)
}

fn print(migration: &Migration) {
    let bold = Style::new().bold();
    let yellow = AnsiColor::Yellow.on_default();
    let red = AnsiColor::Red.on_default().bold();
    for edit in &migration.edits {
        println!("{bold}{}{bold:#}", printable(&edit.why));
        print_diff(&printable(&edit.diff));
        println!();
    }
    for note in &migration.notes {
        println!("{yellow}Note:{yellow:#} {}\n", printable(note));
    }
    for task in &migration.to_do {
        println!("{red}To do:{red:#} {}\n", printable(task));
    }
}

/// The project's own text must not drive the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', " ")
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Asks the parser of `run` itself, so that the answer follows its flags.
fn refusal(words: &[&str]) -> Option<String> {
    let parser = run::Args::augment_args(clap::Command::new("run")).no_binary_name(true);
    let message = parser.try_get_matches_from(words).err()?.to_string();
    Some(message.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned())
}
