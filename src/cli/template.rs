//! `template`: renders a chart as `helm template` does.

mod values;

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;

use helm_chart::{Capabilities, Chart, HelmVersion, KubeVersion, Offline, Release, Request, Source, TemplateOptions};

use super::{Failure, Outcome, runtime};
use crate::repository::{Flags, Locator, Reference};

/// Helm's bound, which leaves room in a label for the suffixes that charts add.
const MAX_NAME_LEN: usize = 53;
const DEFAULT_NAME: &str = "release-name";

#[derive(clap::Args)]
#[command(override_usage = "helm-operator template [OPTIONS] [NAME] <CHART>", args_override_self = true)]
#[command(mut_args = super::go_flags::as_in_go)]
pub(super) struct Args {
    /// The name of the release [default: release-name], and then the chart: a folder, a .tgz file, a URL,
    /// oci://HOST/PATH, REPOSITORY/NAME, or a name in --repo
    #[arg(value_name = "[NAME] CHART", required = true, num_args = 1..=2, action = clap::ArgAction::Append)]
    name_and_chart: Vec<String>,
    /// The URL of the repository that has the chart
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// A version of the chart, or a constraint such as ^1.2 [default: the newest]
    #[arg(long)]
    version: Option<String>,
    /// The version of Helm to render as
    #[arg(long, value_name = "3|4", default_value = "3")]
    helm_version: HelmVersion,
    #[command(flatten)]
    values: values::Args,
    /// The namespace of the release
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// The version in .Capabilities.KubeVersion
    #[arg(long, value_name = "VERSION", value_parser = kube_version)]
    kube_version: Option<String>,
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
    /// Leave out test hooks
    #[arg(long)]
    skip_tests: bool,
    /// Do not check the values against values.schema.json
    #[arg(long)]
    skip_schema_validation: bool,
    /// Set .Release.IsUpgrade instead of .Release.IsInstall
    #[arg(long)]
    is_upgrade: bool,
    /// Write each template's output to a file below this folder
    #[arg(long, value_name = "FOLDER", conflicts_with = "show_only")]
    output_dir: Option<PathBuf>,
    /// Print the output even if it is not valid YAML
    #[arg(long)]
    debug: bool,
    #[command(flatten)]
    access: Flags,
}

pub(super) fn run(args: Args) -> Outcome {
    let (name, chart) = match &args.name_and_chart[..] {
        [chart] => (DEFAULT_NAME.to_owned(), chart),
        [name, chart] => (release_name(name)?, chart),
        _ => return Err("expected at most a name and a chart".into()),
    };
    // As in Helm, a path wins over --repo. It needs no runtime, whose start would slow a small render.
    let fetched = if Path::new(chart).exists() { None } else { Some(fetch(&args, chart)?) };
    runtime::with_stack(|| {
        let load = || Source::read(chart.as_ref())?.for_helm(args.helm_version).load();
        let chart = fetched.map_or_else(load, Ok).map_err(|error| error.report())?;
        let result = print(&args, name, &chart);
        // The process is about to end, and freeing every syntax tree would be a twentieth of its work.
        std::mem::forget(chart);
        result.map(|()| ExitCode::SUCCESS)
    })
}

fn fetch(args: &Args, chart: &str) -> Result<Chart, Failure> {
    let locator = Locator { flags: args.access.clone(), helm: args.helm_version };
    let reference = Reference { chart: chart.to_owned(), repository: args.repo.clone(), version: args.version.clone() };
    Ok(runtime::block_on(|| locator.find(&reference))?.map_err(|error| error.report())?.chart)
}

fn print(args: &Args, name: String, chart: &Chart) -> Result<(), Failure> {
    let values = args.values.merge(args.helm_version)?;
    let missing = chart.missing_dependencies().join(", ");
    if !missing.is_empty() {
        let advice = "run `helm dependency build` to fetch them";
        return Err(format!("found in Chart.yaml, but missing in charts/ directory: {missing}; {advice}").into());
    }
    let release = Release { name, namespace: args.namespace.clone(), revision: 1, is_install: !args.is_upgrade };
    let capabilities = Capabilities::offline(args.helm_version, args.kube_version.as_deref(), &args.api_versions)?;
    let request = Request { release: &release, values: &values, capabilities: &capabilities, host: &Offline };
    let options = args.template_options();
    let printed = match &args.output_dir {
        Some(folder) => chart.template_files(&request, options).map(|files| write_files(folder, &files)),
        None => chart.template_with(&request, options).map(|stream| select(args, stream)),
    };
    match printed {
        Ok(text) => Ok(write_out(&text?)?),
        Err(error) if !error.is_invalid_output() => Err(error.report().into()),
        Err(error) if args.debug => {
            let unparsed = chart.template_unparsed(&request, options).map_err(|error| error.report())?;
            write_out(&select(args, unparsed)?)?;
            Err(error.report().into())
        }
        Err(error) => Err(format!("{}\n\nUse --debug to print the whole output.", error.report()).into()),
    }
}

impl Args {
    fn template_options(&self) -> TemplateOptions {
        let mut options = TemplateOptions::default();
        options.include_crds = self.include_crds;
        options.no_hooks = self.no_hooks;
        options.skip_tests = self.skip_tests;
        options.skip_schema_validation = self.skip_schema_validation;
        options
    }
}

fn write_out(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Applies --show-only.
fn select(args: &Args, stream: String) -> Result<String, String> {
    if args.show_only.is_empty() {
        return Ok(stream);
    }
    let mut selected = String::new();
    for pattern in &args.show_only {
        let documents = args.helm_version.select_templates(&stream, pattern);
        if documents.is_empty() {
            return Err(format!("could not find template {pattern} in chart, or it rendered nothing"));
        }
        selected.extend(documents.into_iter().flat_map(|document| ["---\n", document, "\n"]));
    }
    Ok(selected)
}

/// Returns what Helm prints about the files. Unlike Helm, this does not add a hook to what an earlier run has written.
fn write_files(folder: &Path, documents: &[(String, String)]) -> Result<String, String> {
    let (mut said, mut begun) = (String::new(), HashSet::new());
    for (name, text) in documents {
        // The first part of the path is the chart's name, which may be anything.
        if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(format!("{name} would be outside {}", folder.display()));
        }
        let (path, is_first) = (folder.join(name), begun.insert(name));
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            let mut file =
                fs::File::options().create(true).write(true).truncate(is_first).append(!is_first).open(&path)?;
            file.write_all(text.as_bytes())
        };
        write().map_err(|error| format!("{}: {error}", path.display()))?;
        said += &format!("wrote {}/{name}\n", folder.display());
    }
    Ok(said + "\n")
}

/// The text is kept, because the two versions of Helm read it differently.
pub(super) fn kube_version(text: &str) -> Result<String, helm_chart::Error> {
    KubeVersion::parse(text).map(|_| text.to_owned())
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
