//! `migrate`: the edits that switch an operator-sdk project to this operator, and what is left for its author.
//!
//! Every edit leaves the project working under the Go operator, so that going back takes only the Dockerfile.

mod accounts;
mod containers;
mod dockerfile;
mod edits;
mod files;
mod flags;
mod go_version;
mod image;
mod kinds;
mod rights;
mod status;
mod yaml_text;

use std::path::Path;

pub use edits::Migration;
pub use image::BaseImage;

use super::changes::Changes;
use super::{Error, project};
use containers::Container;
use files::Files;
use kinds::Kind;

pub struct Options<'a> {
    pub base: Option<&'a BaseImage>,
    /// Says why `run` would refuse a flag with its value, if it would.
    pub refusal: &'a dyn Fn(&[&str]) -> Option<String>,
}

/// Works out the migration of the project in `root`, which must be the working directory, and writes nothing. Needs a
/// render's stack.
pub fn plan(root: &Path, options: &Options) -> Result<Migration, Error> {
    let project = Changes::new(root);
    if project.read(project::FILE).ok().flatten().is_some_and(|text| text.contains("hybrid.helm.")) {
        return Err(Error::Hybrid);
    }
    let mut migration = Migration::new(root);
    let mut kinds = kinds::read(root, &mut migration)?;
    let files = Files::find(root, &kinds, &mut migration)?;
    kinds.iter_mut().for_each(|kind| kind.take_plural_from(&files.manifests));
    let accounts = accounts::of_operator(&files.manifests, &kinds);
    let containers = containers::of_operator(&files.manifests, &accounts);

    let go_version = image::migrate(&files.dockerfiles, options.base, &containers, &mut migration)?;
    let edits_of_image = migration.edits.len();
    let elects_leader = flags::migrate(&containers, &files, options, &mut migration)?;
    rights::migrate(&accounts, &kinds, elects_leader, &mut migration)?;
    status::migrate(&files.manifests, &kinds, &mut migration)?;

    if migration.edits.len() > edits_of_image {
        migration.to_do.extend(templates_to_edit(&files.templates));
    }
    migration.to_do.extend(kinds.iter().filter_map(|kind| selector_to_check(kind, &containers)));
    if let Some(version) = go_version {
        migration.to_do.extend(version.steps(elects_leader));
    }
    if project.read("Makefile").ok().flatten().is_some_and(|text| text.contains("/helm-operator_$(OS)")) {
        migration.notes.push(
            "`make run` may still start the Go operator, which it keeps in bin/. `helm-operator run` starts this one."
                .into(),
        );
    }
    Ok(migration)
}

fn templates_to_edit(templates: &[String]) -> Option<String> {
    let paths: String = templates.iter().map(|path| format!("\n  {path}")).collect();
    (!templates.is_empty())
        .then(|| format!("Templates are not edited. If these deploy the operator, make the same edits there:{paths}"))
}

fn selector_to_check(kind: &Kind, containers: &[Container]) -> Option<String> {
    let selector = kind.selector.as_ref()?;
    if containers.iter().any(Container::watches_named_namespaces) {
        return None;
    }
    let list = format!("kubectl get {}.{} -A", kind.plural, kind.group);
    Some(format!(
        "The watch of {} has a selector, which the Go operator can ignore while WATCH_NAMESPACE is empty. This \
         operator honours it, so a resource that does not match would keep a release and a finalizer that nothing \
         manages. If these two lists differ, label the resources or remove the selector:\n  {list}\n  \
         {list} -l '{selector}'",
        kind.name
    ))
}
