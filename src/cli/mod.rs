//! The command line: one file per command, each of which parses arguments, calls the library and prints.

mod bundle;
mod catalog;
mod chart;
mod check;
mod cluster_flags;
mod completion;
mod create;
mod diff;
mod examples;
mod go_flags;
mod image;
mod init;
mod migrate;
mod project;
mod publishing;
mod render;
mod run;
mod runtime;
mod status;
mod template;
mod ui;
mod update;
mod version;

use std::error::Error;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// An error for the user to read.
type Failure = Box<dyn Error + Send + Sync>;
/// How a command ends: with an exit status of its own, or with an error.
type Outcome = Result<ExitCode, Failure>;

#[derive(Parser)]
#[command(name = "helm-operator", version, about, after_help = examples::ROOT)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the operator
    #[command(after_help = examples::RUN)]
    Run(run::Args),
    /// Render a chart, as `helm template` does
    #[command(after_help = examples::TEMPLATE)]
    Template(template::Args),
    /// Show releases, or one release with its objects and history
    #[command(after_help = examples::STATUS)]
    Status(status::Args),
    /// Show the fleet and each release in your browser, live and read-only
    #[command(after_help = examples::UI)]
    Ui(ui::Args),
    /// Print the version
    #[command(after_help = examples::VERSION)]
    Version,
    /// Start an operator's project in this folder
    #[command(after_help = examples::INIT)]
    Init(init::Args),
    /// Add to the project in this folder
    #[command(subcommand, after_help = examples::CREATE_API)]
    Create(create::Command),
    /// Bring part of the project in this folder up to date
    #[command(subcommand, after_help = examples::UPDATE_API)]
    Update(update::Command),
    /// Show or make the edits that switch the operator-sdk project in this folder to this operator
    #[command(after_help = examples::MIGRATE)]
    Migrate(migrate::Args),
    /// Check that the project's watches, charts, samples, CRDs and RBAC agree
    #[command(after_help = examples::CHECK)]
    Check(check::Args),
    /// Print what the operator would apply for these resources, with no cluster
    #[command(after_help = examples::RENDER)]
    Render(render::Args),
    /// Show what applying these resources would change. Exits 1 if anything would, and 2 on a failure
    #[command(after_help = examples::DIFF)]
    Diff(diff::Args),
    /// Add watches.yaml and the charts to every platform of a base image, with no container engine
    #[command(after_help = examples::IMAGE)]
    Image(image::Args),
    /// Write the operator as a Helm chart, from the manifests on standard input; `make helm-chart` runs this
    #[command(after_help = examples::CHART)]
    Chart(chart::Args),
    /// Write an OLM bundle from the manifests on standard input; `make bundle` runs this
    #[command(after_help = examples::BUNDLE)]
    Bundle(bundle::Args),
    /// Add the bundle to the OLM catalog in catalog/; `make catalog` runs this
    #[command(after_help = examples::CATALOG)]
    Catalog(catalog::Args),
    /// Print a shell's completion script
    #[command(after_help = examples::COMPLETION)]
    Completion(completion::Args),
}

pub fn main() -> ExitCode {
    let is_diff = std::env::args_os().nth(1).is_some_and(|command| command == "diff");
    let failure = if is_diff { diff::FAILURE.into() } else { ExitCode::FAILURE };
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) => {
            // A closed pipe is not reported, because its reader has gone.
            let _ = usage.print();
            return if usage.use_stderr() { failure } else { ExitCode::SUCCESS };
        }
    };
    let outcome = match cli.command {
        Command::Run(args) => run::run(args),
        Command::Template(args) => template::run(args),
        Command::Status(args) => status::run(args),
        Command::Ui(args) => ui::run(&args),
        Command::Version => version::run(),
        Command::Init(args) => init::run(args),
        Command::Create(command) => create::run(command),
        Command::Update(command) => update::run(command),
        Command::Migrate(args) => migrate::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Render(args) => render::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Image(args) => image::run(&args),
        Command::Chart(args) => chart::run(&args),
        Command::Bundle(args) => bundle::run(&args),
        Command::Catalog(args) => catalog::run(&args),
        Command::Completion(args) => completion::run(&args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("Error: {error}");
        failure
    })
}
