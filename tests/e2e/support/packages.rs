//! Charts as their authors publish them, with the real `helm`.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::Cmd;

/// A ConfigMap with the release's name, whose `message` is the chart's version and then the value `message`.
pub const VERSIONED: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}"}
data: {message: "{{ .Chart.Version }}{{ .Values.message }}"}
"#;

/// Writes the chart `app` into `folder`, with each of `templates` as `templates/<index>.yaml`.
pub fn write_chart(folder: &Path, version: &str, templates: &[&str]) {
    fs::create_dir_all(folder.join("templates")).unwrap();
    fs::write(folder.join("Chart.yaml"), format!("apiVersion: v2\nname: app\nversion: '{version}'\n")).unwrap();
    for (index, template) in templates.iter().enumerate() {
        fs::write(folder.join(format!("templates/{index}.yaml")), template).unwrap();
    }
}

/// Packages such a chart into `folder`, and returns the archive.
pub fn package(folder: &Path, version: &str, templates: &[&str]) -> PathBuf {
    let chart = TempDir::new().unwrap();
    write_chart(chart.path(), version, templates);
    Cmd::new("helm").arg("package").arg(chart.path()).arg("--destination").arg(folder).run();
    folder.join(format!("app-{version}.tgz"))
}

/// Adds such a chart to the Helm repository in `folder`.
pub fn publish(folder: &Path, version: &str, templates: &[&str]) {
    package(folder, version, templates);
    Cmd::new("helm").words("repo index").arg(folder).run();
}
