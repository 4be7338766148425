//! A render as `helm template` prints it, or writes it to files.

use super::footprint::Footprint;
use super::{CrdFile, NOTES, Renderer, Request, Validation, engine, sort};
use crate::{Error, Hook, manifest};

/// What [`Chart::template`](crate::Chart::template) prints beside the manifest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Parts {
    /// The files under `crds/`, before it.
    pub crds: bool,
    /// The hooks, after it.
    pub hooks: bool,
}

/// The flags of `helm template` that change what is printed. The default is none of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TemplateOptions {
    /// `--include-crds`.
    pub include_crds: bool,
    /// `--no-hooks`.
    pub no_hooks: bool,
    /// `--skip-tests`.
    pub skip_tests: bool,
    /// `--skip-schema-validation`.
    pub skip_schema_validation: bool,
}

impl From<Parts> for TemplateOptions {
    fn from(Parts { crds, hooks }: Parts) -> Self {
        Self { include_crds: crds, no_hooks: !hooks, ..Self::default() }
    }
}

impl TemplateOptions {
    fn validation(self) -> Validation {
        if self.skip_schema_validation { Validation::Skip } else { Validation::Schemas }
    }

    fn prints(self, hook: &Hook) -> bool {
        let is_skipped_test = self.skip_tests && hook.events.iter().any(|event| event == "test");
        !self.no_hooks && !is_skipped_test
    }
}

/// The path and the text of each document that is printed.
struct Printed<'a> {
    /// The CRDs, and then the release's objects.
    manifest: Vec<(&'a str, &'a str)>,
    hooks: Vec<(&'a str, &'a str)>,
}

impl Renderer {
    pub(crate) fn template(&self, request: &Request, options: TemplateOptions) -> Result<String, Error> {
        self.print(request, options, stream)
    }

    pub(crate) fn template_files(
        &self,
        request: &Request,
        options: TemplateOptions,
    ) -> Result<Vec<(String, String)>, Error> {
        let file = |(path, text): (&str, &str)| (path.to_owned(), manifest::frame((path, text)).concat());
        self.print(request, options, |printed| printed.manifest.into_iter().chain(printed.hooks).map(file).collect())
    }

    pub(crate) fn template_unparsed(&self, request: &Request, options: TemplateOptions) -> Result<String, Error> {
        let footprint = Footprint::new(request.host);
        let (plan, values) = self.prepare(request, options.validation(), &footprint)?;
        let output = engine::run(&plan, values, request, &footprint)?;
        let texts: Vec<_> = output.texts.iter().map(|(path, text)| (*path, text.to_string_lossy())).collect();
        let shown = texts.iter().filter(|(path, text)| !path.ends_with(NOTES) && !text.trim().is_empty());
        Ok(stream(Printed { manifest: shown.map(|(path, text)| (*path, &**text)).collect(), hooks: Vec::new() }))
    }

    fn print<T>(
        &self,
        request: &Request,
        options: TemplateOptions,
        write: impl FnOnce(Printed) -> T,
    ) -> Result<T, Error> {
        let footprint = Footprint::new(request.host);
        let (plan, values) = self.prepare(request, options.validation(), &footprint)?;
        let output = engine::run(&plan, values, request, &footprint)?;
        // A chart is printed once, so remembering its documents would only cost time.
        let (resources, hooks) = sort(&plan, &output, &footprint, None)?.finish();
        let crds: Vec<_> =
            if options.include_crds { plan.crds.iter().map(CrdFile::read).collect() } else { Vec::new() };
        let printed = Printed {
            manifest: crds.iter().map(|crd| (&*crd.path, &*crd.text)).chain(resources).collect(),
            hooks: hooks
                .iter()
                .filter(|hook| options.prints(hook))
                .map(|hook| (&*hook.path, &*hook.manifest))
                .collect(),
        };
        footprint.reserve(printed.len() + hooks.iter().map(Hook::size).sum::<usize>())?;
        Ok(write(printed))
    }
}

impl Printed<'_> {
    fn len(&self) -> usize {
        manifest::framed_len(self.manifest.iter().chain(&self.hooks).copied()) + 1
    }
}

fn stream(printed: Printed) -> String {
    let mut stream = String::with_capacity(printed.len());
    manifest::append(&mut stream, printed.manifest.iter().copied());
    stream.truncate(stream.trim_end().len());
    stream.push('\n');
    manifest::append(&mut stream, printed.hooks.iter().copied());
    stream
}
