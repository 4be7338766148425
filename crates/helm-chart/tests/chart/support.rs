//! Charts on disk, rendered by us and by Helm.

use std::path::Path;
use std::process::Command;
use std::sync::{LazyLock, Once};

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use helm_chart::{
    Capabilities, Chart, Error, HelmVersion, Host, Offline, Parts, Release, Rendered, RenderedRelease, Request, Source,
    Values, strvals,
};
use tempfile::TempDir;

pub const BOTH_HELMS: [HelmVersion; 2] = [HelmVersion::V3, HelmVersion::V4];

/// The two versions of Helm treat the suffix differently.
const KUBE_VERSION: &str = "1.34.0-gke.1";

static RELEASE: LazyLock<Release> =
    LazyLock::new(|| Release { name: "rel".into(), namespace: "default".into(), revision: 1, is_install: true });
static CAPABILITIES: LazyLock<Capabilities> = LazyLock::new(Capabilities::default);

/// A chart called `top` in a temporary folder.
pub struct Fixture {
    folder: TempDir,
    helm: HelmVersion,
}

impl Fixture {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), helm: HelmVersion::V3 }.chart("", "top", "")
    }

    /// A chart whose only template is `text`.
    pub fn of(text: &str) -> Self {
        Self::new().file("templates/it.yaml", text)
    }

    pub fn for_helm(self, helm: HelmVersion) -> Self {
        Self { helm, ..self }
    }

    /// Writes the `Chart.yaml` in `folder`, which is empty or ends with a slash.
    pub fn chart(self, folder: &str, name: &str, more: &str) -> Self {
        self.file(&format!("{folder}Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n{more}"))
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn load(&self) -> Chart {
        load(self.path(), self.helm).unwrap()
    }

    pub fn render(&self, values: serde_json::Value) -> Result<Rendered, Error> {
        render(&load(self.path(), self.helm)?, values.as_object().unwrap(), &Offline)
    }

    /// Asserts that we print what `helm template` prints, or fail where it fails. Returns that output.
    #[track_caller]
    pub fn agrees(&self, flags: &[&str]) -> Option<String> {
        match (template_as(self.helm, self.path(), flags), template_by(self.helm, self.path(), flags)) {
            (Ok(ours), Ok(helms)) if ours == helms => Some(ours),
            (Err(_), Err(_)) => None,
            (ours, helms) => {
                let [ours, helms] =
                    [ours, helms].map(|outcome| outcome.unwrap_or_else(|error| format!("FAILED: {error}")));
                panic!("flags: {flags:?}\n{}\nours:\n{ours}\nHelm {}:\n{helms}", self.listing(), self.helm)
            }
        }
    }

    /// Asserts that each template text prints the same bytes here as in Helm. All run in one call of `helm`.
    #[track_caller]
    pub fn agrees_on_each(self, texts: &[String], describe: impl Fn(usize) -> String) {
        let cases = texts.iter().enumerate().map(|(index, text)| {
            format!("{{{{ define \"{index}\" }}}}{text}{{{{ end }}}}# ={{{{ include \"{index}\" . | b64enc }}}}\n")
        });
        let fixture = self.file("templates/cases.yaml", cases.collect::<String>());
        let results = |output: String| -> Vec<Vec<u8>> {
            output
                .lines()
                .filter_map(|line| line.strip_prefix("# ="))
                .map(|it| BASE64_STANDARD.decode(it).unwrap())
                .collect()
        };
        let helms = results(
            template_by(fixture.helm, fixture.path(), &[]).unwrap_or_else(|error| panic!("Helm failed: {error}")),
        );
        let ours = results(
            template_as(fixture.helm, fixture.path(), &[]).unwrap_or_else(|error| panic!("we failed: {error}")),
        );
        assert_eq!((ours.len(), helms.len()), (texts.len(), texts.len()));
        let differences = (0..texts.len()).filter(|&index| ours[index] != helms[index]).map(|index| {
            let [ours, helms] = [&ours[index], &helms[index]].map(|bytes| String::from_utf8_lossy(bytes));
            format!("{}\n  ours:   {ours:?}\n  Helm's: {helms:?}\n", describe(index))
        });
        let differences: Vec<_> = differences.collect();
        assert!(
            differences.is_empty(),
            "{} cases differ:\n{}",
            differences.len(),
            differences[..differences.len().min(12)].concat()
        );
    }

    fn listing(&self) -> String {
        let Ok(source) = Source::read(self.path()) else { return String::new() };
        source.files().map(|(name, bytes)| format!("== {name}\n{}\n", String::from_utf8_lossy(bytes))).collect()
    }
}

fn load(chart: &Path, helm: HelmVersion) -> Result<Chart, Error> {
    Source::read(chart)?.for_helm(helm).load()
}

pub fn render(chart: &Chart, values: &Values, host: &(dyn Host + Sync)) -> Result<Rendered, Error> {
    on_large_stack(|| chart.render(&request(values, host)))
}

pub fn render_release(chart: &Chart, values: &Values) -> Result<RenderedRelease, Error> {
    on_large_stack(|| chart.render_release(&request(values, &Offline)))
}

pub fn request<'a>(values: &'a Values, host: &'a dyn Host) -> Request<'a> {
    Request { release: &RELEASE, values, capabilities: &CAPABILITIES, host }
}

pub fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(helm_chart::STACK_SIZE).spawn_scoped(scope, work);
        thread.unwrap().join().unwrap()
    })
}

/// What `helm template --include-crds` would print, by our renderer. `flags` come in the order that Helm applies them.
pub fn template(chart: &Path, flags: &[&str]) -> Result<String, String> {
    template_as(HelmVersion::V3, chart, flags)
}

fn template_as(helm: HelmVersion, chart: &Path, flags: &[&str]) -> Result<String, String> {
    let mut values = Values::new();
    for [flag, argument] in flags.as_chunks().0 {
        let applied = match *flag {
            "--set" => strvals::set(&mut values, argument),
            "--set-string" => strvals::set_string(&mut values, argument),
            "--set-json" => helm.set_json(&mut values, argument),
            "--set-literal" => strvals::set_literal(&mut values, argument),
            _ => {
                let file = helm.parse_values(argument, &std::fs::read(argument).unwrap());
                helm_chart::merge_values(&mut values, file.map_err(|error| error.report())?);
                Ok(())
            }
        };
        applied.map_err(|error| error.to_string())?;
    }
    let capabilities = Capabilities::offline(helm, Some(KUBE_VERSION), &[]).unwrap();
    let printed = on_large_stack(|| {
        let request = Request { capabilities: &capabilities, ..request(&values, &Offline) };
        load(chart, helm)?.template(&request, Parts { crds: true, hooks: true })
    });
    printed.map_err(|error| error.report())
}

pub fn helm_template(chart: &Path, flags: &[&str]) -> Result<String, String> {
    template_by(HelmVersion::V3, chart, flags)
}

fn template_by(helm: HelmVersion, chart: &Path, flags: &[&str]) -> Result<String, String> {
    let command = ["template", "rel", chart.to_str().unwrap(), "--include-crds", "--kube-version", KUBE_VERSION];
    run_helm(helm, &[&command, flags].concat())
}

pub fn helm(args: &[&str]) -> Result<String, String> {
    run_helm(HelmVersion::V3, args)
}

/// Runs that version of Helm with no cluster, and returns its output or its complaint.
fn run_helm(helm: HelmVersion, args: &[&str]) -> Result<String, String> {
    fn run(program: &str, args: &[&str]) -> Result<String, String> {
        let output =
            Command::new(program).args(args).env("KUBECONFIG", "/dev/null").env_remove("HELM_NAMESPACE").output();
        let output = output.unwrap_or_else(|_| panic!("these tests need {program} on PATH; `make test` provides it"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }
    static VERSION_CHECK: Once = Once::new();
    VERSION_CHECK.call_once(|| {
        for (program, wanted) in [("helm", "v3.19."), ("helm4", "v4.2.0")] {
            let version = run(program, &["version", "--short"]).unwrap();
            assert!(version.starts_with(wanted), "these tests need {program} to be {wanted}, not {version}");
        }
    });
    run(if helm == HelmVersion::V4 { "helm4" } else { "helm" }, args)
}

/// One generator for each round of a property test, `usual` of them unless `ROUNDS` asks for a multiple.
pub fn rounds(usual: u64) -> impl Iterator<Item = Rng> {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().expect(name));
    let mut seeds = Rng::with_seed(setting("SEED", 0));
    (0..usual * setting("ROUNDS", 1)).map(move |_| seeds.fork())
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Up to `most` of `pieces`, joined.
pub fn soup(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| pick(rng, pieces)).collect()
}
