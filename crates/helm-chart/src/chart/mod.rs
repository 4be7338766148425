//! A loaded chart: its files, which [`crate::package`] reads, and the state that its renders share.

mod source;

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

pub use source::Source;

use crate::package::{Content, Dependency, Package};
use crate::render::Renderer;
use crate::{CrdFile, Error, HelmVersion, Parts, Rendered, RenderedRelease, Request, TemplateOptions, Values, values};

/// A chart with its subcharts. It never changes, and may be rendered by many threads at once.
pub struct Chart {
    package: Arc<Package>,
    subcharts: Vec<Chart>,
    values: OnceLock<Values>,
    digest: OnceLock<[u8; 32]>,
    renderer: OnceLock<Result<Renderer, Error>>,
}

impl Chart {
    /// Reads a chart from a folder or a `.tgz` file. Templates are parsed on first use, or by [`Chart::check`].
    pub fn load(path: &Path) -> Result<Self, Error> {
        Source::read(path)?.load()
    }

    /// Reads a chart from the bytes of a `.tgz` file.
    pub fn from_archive(bytes: &[u8]) -> Result<Self, Error> {
        Source::from_archive("archive", bytes)?.load()
    }

    fn new(package: &Arc<Package>) -> Self {
        Self {
            package: Arc::clone(package),
            subcharts: package.subcharts.iter().map(Self::new).collect(),
            values: OnceLock::new(),
            digest: OnceLock::new(),
            renderer: OnceLock::new(),
        }
    }

    /// Finds what would fail every render: a library chart, or a malformed template or schema in a chart that the
    /// default values enable. Needs [`STACK_SIZE`](crate::STACK_SIZE) of stack.
    pub fn check(&self) -> Result<(), Error> {
        self.renderer()?.check()
    }

    /// Renders the chart. Needs [`STACK_SIZE`](crate::STACK_SIZE) of stack.
    pub fn render(&self, request: &Request) -> Result<Rendered, Error> {
        self.renderer()?.render(request)
    }

    /// As [`Chart::render`], but neither the CRDs nor the JSON of the chart are held as text until they are asked for.
    pub fn render_release(&self, request: &Request) -> Result<RenderedRelease, Error> {
        self.renderer()?.render_release(request)
    }

    /// Renders the chart into the text that `helm template` prints. Needs [`STACK_SIZE`](crate::STACK_SIZE) of stack.
    pub fn template(&self, request: &Request, parts: Parts) -> Result<String, Error> {
        self.template_with(request, parts.into())
    }

    /// As [`Chart::template`], with more of Helm's flags.
    pub fn template_with(&self, request: &Request, options: TemplateOptions) -> Result<String, Error> {
        self.renderer()?.template(request, options)
    }

    /// What `helm template --output-dir` writes, in its order: for each document, the path of its file and its text.
    pub fn template_files(&self, request: &Request, options: TemplateOptions) -> Result<Vec<(String, String)>, Error> {
        self.renderer()?.template_files(request, options)
    }

    /// The output of each template, whether or not it is YAML, as `helm template --debug` prints it after such an error.
    pub fn template_unparsed(&self, request: &Request, options: TemplateOptions) -> Result<String, Error> {
        self.renderer()?.template_unparsed(request, options)
    }

    fn renderer(&self) -> Result<&Renderer, Error> {
        self.renderer.get_or_init(|| Renderer::new(&self.package)).as_ref().map_err(Error::clone)
    }

    /// The version of Helm that this chart renders as.
    pub fn helm_version(&self) -> HelmVersion {
        self.package.helm
    }

    /// This chart as another version of Helm loads and renders it. The two share their files.
    pub fn for_helm(&self, helm: HelmVersion) -> Result<Self, Error> {
        Ok(Self::new(&self.package.for_helm(helm)?))
    }

    /// The total size of the files when unpacked, those of subcharts too.
    pub fn size(&self) -> usize {
        let own = self.package.files.iter().map(|(_, content)| content.len());
        own.chain(self.subcharts().map(Self::size)).sum()
    }

    /// The name in `Chart.yaml`.
    pub fn name(&self) -> &str {
        &self.package.metadata.name
    }

    /// The chart's version.
    pub fn version(&self) -> &str {
        &self.package.metadata.version
    }

    /// The application's version, which may be empty.
    pub fn app_version(&self) -> &str {
        &self.package.metadata.app_version
    }

    /// The description, which may be empty.
    pub fn description(&self) -> &str {
        &self.package.metadata.description
    }

    /// A SHA-256 of the names and contents of all files, those of subcharts too.
    pub fn digest(&self) -> [u8; 32] {
        *self.digest.get_or_init(|| {
            let mut files: Vec<_> = self.package.files.iter().collect();
            files.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.read().cmp(&b.1.read())));
            let mut hash = aws_lc_rs::digest::Context::new(&aws_lc_rs::digest::SHA256);
            hash.update(&(files.len() as u64).to_be_bytes());
            for (name, content) in files {
                for part in [name.as_bytes(), &content.read()] {
                    hash.update(&(part.len() as u64).to_be_bytes());
                    hash.update(part);
                }
            }
            self.subcharts().for_each(|subchart| hash.update(&subchart.digest()));
            hash.finish().as_ref().try_into().expect("a SHA-256 has 32 bytes")
        })
    }

    /// The content of this chart's own `values.yaml`, with whole numbers as integers.
    pub fn values(&self) -> &Values {
        self.values.get_or_init(|| values::map_to_json(&self.package.defaults))
    }

    /// The names and contents of this chart's own files, from `Chart.yaml` to templates. Subcharts have theirs.
    pub fn files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.package.files.iter().map(|(name, content)| (name.as_str(), content.bytes()))
    }

    /// Those of [`Chart::files`] that are under `templates/`.
    pub fn templates(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.package.templates().map(|(name, text)| (name, text.bytes()))
    }

    /// Those of [`Chart::files`] that are YAML or JSON under `crds/`. Their paths are relative to this chart.
    pub fn crds(&self) -> impl Iterator<Item = CrdFile> {
        self.package.crds().map(|(name, content)| CrdFile::new(name.into(), content))
    }

    /// The text of `values.schema.json`.
    pub fn schema(&self) -> Option<&[u8]> {
        self.package.schema_file().map(Content::bytes)
    }

    /// The dependencies that `Chart.yaml` or `requirements.yaml` declares.
    pub fn dependencies(&self) -> &[Dependency] {
        self.package.metadata.dependencies.as_deref().unwrap_or_default()
    }

    /// The names of declared dependencies that are not in `charts/`. A render goes ahead without them.
    pub fn missing_dependencies(&self) -> Vec<&str> {
        let names = self.dependencies().iter().map(|dependency| dependency.name.as_str());
        names.filter(|name| self.subcharts().all(|subchart| subchart.name() != *name)).collect()
    }

    /// The charts in `charts/`.
    pub fn subcharts(&self) -> impl Iterator<Item = &Chart> {
        self.subcharts.iter()
    }
}

impl fmt::Debug for Chart {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Chart").field("name", &self.name()).field("version", &self.version()).finish_non_exhaustive()
    }
}
