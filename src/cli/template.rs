//! `template`: renders a chart as `helm template` does.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use helm_chart::{Capabilities, Chart, KubeVersion, Offline, Parts, Release, Request, Values, strvals};

use super::{Outcome, runtime};

/// Helm's bound, which leaves room in a label for the suffixes that charts add.
const MAX_NAME_LEN: usize = 53;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The name of the release
    #[arg(value_parser = release_name)]
    name: String,
    /// The chart: a folder or a .tgz file
    chart: PathBuf,
    /// A file of values, or - for standard input. Later files win
    #[arg(short = 'f', long = "values", value_name = "FILE", value_delimiter = ',')]
    value_files: Vec<PathBuf>,
    /// Values such as a.b=1,c={x,y}, which win over files and --set-json
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// As --set, but every value is a string. Wins over --set
    #[arg(long, value_name = "KEY=VALUE")]
    set_string: Vec<String>,
    /// As --set, but every value is JSON. Wins over files
    #[arg(long, value_name = "KEY=JSON")]
    set_json: Vec<String>,
    /// The namespace of the release
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// The version in .Capabilities.KubeVersion
    #[arg(long, value_name = "VERSION", value_parser = KubeVersion::parse)]
    kube_version: Option<KubeVersion>,
    /// APIs to add to .Capabilities.APIVersions
    #[arg(short, long, value_name = "API", value_delimiter = ',')]
    api_versions: Vec<String>,
    /// Also print the files under crds/
    #[arg(long)]
    include_crds: bool,
    /// Leave out hooks
    #[arg(long)]
    no_hooks: bool,
    /// Print only what these templates render, as in templates/deployment.yaml
    #[arg(short, long, value_name = "TEMPLATE")]
    show_only: Vec<String>,
}

pub(super) fn run(args: Args) -> Outcome {
    runtime::with_stack(|| print(&args))
}

fn print(args: &Args) -> Outcome {
    let values = values(args)?;
    let chart = Chart::load(&args.chart).map_err(|error| error.report())?;
    let missing = chart.missing_dependencies().join(", ");
    if !missing.is_empty() {
        let advice = "run `helm dependency build` to fetch them";
        return Err(format!("found in Chart.yaml, but missing in charts/ directory: {missing}; {advice}").into());
    }
    let release = Release { name: args.name.clone(), namespace: args.namespace.clone(), revision: 1, is_install: true };
    let request = Request { release: &release, values: &values, capabilities: &capabilities(args), host: &Offline };
    let parts = Parts { crds: args.include_crds, hooks: !args.no_hooks };
    let mut stream = chart.template(&request, parts).map_err(|error| error.report())?;
    // The process is about to end, and freeing every syntax tree would be a twentieth of its work.
    std::mem::forget(chart);
    if !args.show_only.is_empty() {
        stream = only(&stream, &args.show_only)?;
    }
    match io::stdout().write_all(stream.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Helm applies the flags by kind, whatever their order on the command line.
fn values(args: &Args) -> Result<Values, String> {
    let mut values = Values::new();
    for path in &args.value_files {
        let name = path.display().to_string();
        let bytes = read(path).map_err(|error| format!("{name}: {error}"))?;
        helm_chart::merge_values(&mut values, helm_chart::parse_values(&name, &bytes).map_err(|error| error.report())?);
    }
    let mut apply = |flag: &str, lines: &[String], set: fn(&mut Values, &str) -> Result<(), strvals::Error>| {
        lines.iter().try_for_each(|line| set(&mut values, line).map_err(|error| format!("{flag} {line}: {error}")))
    };
    apply("--set-json", &args.set_json, strvals::set_json)?;
    apply("--set", &args.set, strvals::set)?;
    apply("--set-string", &args.set_string, strvals::set_string)?;
    Ok(values)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    if path != Path::new("-") {
        return std::fs::read(path);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map(|_| bytes)
}

fn capabilities(args: &Args) -> Capabilities {
    let defaults = Capabilities::default();
    let kube_version = args.kube_version.as_ref().unwrap_or(defaults.kube_version());
    Capabilities::new(kube_version.clone(), [defaults.api_versions(), &args.api_versions].concat())
}

fn only(stream: &str, patterns: &[String]) -> Result<String, String> {
    let mut selected = String::new();
    for pattern in patterns {
        let documents = helm_chart::select_templates(stream, pattern);
        if documents.is_empty() {
            return Err(format!("could not find template {pattern} in chart, or it rendered nothing"));
        }
        selected.extend(documents.into_iter().flat_map(|document| ["---\n", document, "\n"]));
    }
    Ok(selected)
}

fn release_name(name: &str) -> Result<String, String> {
    let is_label = |label: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        !label.is_empty() && label.bytes().all(is_allowed) && label.trim_matches('-') == label
    };
    if name.len() <= MAX_NAME_LEN && name.split('.').all(is_label) {
        Ok(name.to_owned())
    } else {
        Err(format!("a release's name is a lower-case DNS name of at most {MAX_NAME_LEN} characters"))
    }
}
