//! From a chart to a deployed operator: `init`, `create api`, the Makefile, and the commands of an operator's author.

mod api;
mod argocd;
mod bundle;
mod catalog;
mod chart;
mod chart_install;
mod check;
mod commands;
mod crd;
mod deploy;
mod fleet;
mod guides;
mod image;
mod layout;
mod migrate;
mod monitoring;
mod operations;
mod rbac;
mod sources;
mod switch_back;
mod terraform;
mod update;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Cluster, Cmd, helm_operator, repository};

/// A control plane is expensive, so the tests here that need a second one share it.
static SECOND_CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::start);

/// A folder in which to scaffold.
pub struct Project {
    /// Holds the project, and beside it the charts and Helm's configuration.
    _parent: TempDir,
    pub dir: PathBuf,
    /// Every command gets these environment variables.
    pub variables: Vec<(&'static str, PathBuf)>,
}

impl Project {
    pub fn empty(name: &str) -> Self {
        let parent = tempfile::tempdir().unwrap();
        let dir = parent.path().join(name);
        fs::create_dir(&dir).unwrap();
        let homes = ["HELM_CONFIG_HOME", "HELM_CACHE_HOME", "DOCKER_CONFIG", "KUBECACHEDIR"];
        let variables = homes.map(|name| (name, parent.path().join("home").join(name))).into();
        Self { _parent: parent, dir, variables }
    }

    /// A project whose name is also its domain's first label, which keeps its kinds apart from other tests'.
    #[track_caller]
    pub fn init(name: &str, flags: &str) -> Self {
        let project = Self::empty(name);
        project.command(&format!("init --domain {name}.test {flags}")).run();
        project
    }

    pub fn command(&self, words: &str) -> Cmd {
        self.inside(helm_operator()).words(words)
    }

    pub fn helm(&self, words: &str) -> Cmd {
        self.inside(Cmd::new("helm")).words(words)
    }

    pub fn make(&self, words: &str) -> Cmd {
        self.inside(Cmd::new("make")).arg("--silent").words(words)
    }

    /// A shell in this project, with the `sh` blocks under one heading of a page as its script.
    #[track_caller]
    pub fn follow(&self, page: &str, heading: &str) -> Cmd {
        let page = fs::read_to_string(repository(page)).unwrap();
        let (_, rest) = page.split_once(&format!("# {heading}\n")).expect("the page has this heading");
        let script = guides::blocks(rest.split("\n#").next().unwrap(), "sh").concat();
        assert!(!script.is_empty(), "{heading} has no commands");
        self.inside(Cmd::new("bash")).args(["-euo", "pipefail", "-c", &script])
    }

    pub fn inside(&self, command: Cmd) -> Cmd {
        self.variables.iter().fold(command.dir(&self.dir), |command, (name, value)| command.env(name, value))
    }

    /// Writes a file. A path that starts with `../` lies beside the project.
    pub fn write(&self, path: &str, content: &str) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Writes a chart at `../NAME`, with a plain Chart.yaml unless `files` has one.
    pub fn write_chart(&self, name: &str, files: &[(&str, &str)]) {
        self.write(&format!("../{name}/Chart.yaml"), &format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n"));
        for (path, content) in files {
            self.write(&format!("../{name}/{path}"), content);
        }
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    #[track_caller]
    pub fn yaml(&self, path: &str) -> Value {
        helm_chart::yaml::parse(&self.read(path)).unwrap()
    }

    #[track_caller]
    pub fn replace(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert!(text.contains(old), "{path} has no {old:?}:\n{text}");
        self.write(path, &text.replace(old, new));
    }

    /// Every file, by path.
    pub fn files(&self) -> BTreeMap<String, String> {
        fn walk(root: &Path, folder: &Path, files: &mut BTreeMap<String, String>) {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    walk(root, &path, files);
                } else {
                    let name = path.strip_prefix(root).unwrap().display().to_string();
                    files.insert(name, String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned());
                }
            }
        }
        let mut files = BTreeMap::new();
        walk(&self.dir, &self.dir, &mut files);
        files
    }

    /// Asserts that a command fails, says `why`, and changes no file.
    #[track_caller]
    pub fn assert_refuses(&self, words: &str, why: &str) {
        let before = self.files();
        let message = self.command(words).fails();
        assert!(message.contains(why), "`{words}` said: {message}");
        assert!(self.files() == before, "`{words}` changed files");
    }
}
