//! The health check that a kind gets for Argo CD.

use tera::Context;

use super::changes::Changes;
use super::{Error, templates};
use crate::preview;

pub const FOLDER: &str = "config/argocd";

/// The content of the file at `path`.
pub fn health_check(path: &str, group: &str, kind: &str) -> String {
    templates::render(TEMPLATE, &context(path, group, kind, true))
}

/// Renews a health check from before it could read the Go operator's status, unless its author has changed it.
pub fn update(changes: &mut Changes, group: &str, kind: &str) -> Result<(), Error> {
    for file in preview::files_in(&changes.root().join(FOLDER)).unwrap_or_default() {
        let path = format!("{FOLDER}/{}", file.file_name().unwrap_or_default().to_string_lossy());
        let older = templates::render(TEMPLATE, &context(&path, group, kind, false));
        if changes.read(&path)? == Some(older) {
            changes.edit(&path, health_check(&path, group, kind))?;
        }
    }
    Ok(())
}

const TEMPLATE: &str = include_str!("templates/argocd_health.yaml.tera");

fn context(path: &str, group: &str, kind: &str, reads_go_status: bool) -> Context {
    let mut context = Context::new();
    context.insert("path", path);
    context.insert("health_key", &format!("{group}_{kind}"));
    context.insert("reads_go_status", &reads_go_status);
    context
}
