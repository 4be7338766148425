//! Decides what becomes of the flags that only some versions of the Go operator take.

use serde_json::Value;

use super::dockerfile::Dockerfile;
use super::files::{Files, Manifest};
use super::image::is_operator;
use super::{Container, Migration, Options, yaml_text};
use crate::json;
use crate::scaffold::{Error, watches_file};

/// The flags from before 1.0, each with its successor. Those versions refuse the successor, so it is not put in.
const RETIRED: [(&str, Option<&str>); 3] = [
    ("--max-workers", Some("--max-concurrent-reconciles")),
    ("--zap-level", Some("--zap-log-level")),
    ("--zap-sample", None),
];
const CONFIG: &str = "--config";
const ELECTS: [&str; 2] = ["--leader-elect", "--enable-leader-election"];

/// The settings of the file behind `--config`, each with its flag and the flag's older names.
const SETTINGS: [(&str, &str, &[&str]); 5] = [
    ("health", "healthProbeBindAddress", &["--health-probe-bind-address"]),
    ("metrics", "bindAddress", &["--metrics-bind-address", "--metrics-addr"]),
    ("leaderElection", "leaderElect", &ELECTS),
    ("leaderElection", "resourceName", &["--leader-election-id"]),
    ("leaderElection", "resourceNamespace", &["--leader-election-namespace"]),
];

/// A flag, and the next word if that is its value.
#[derive(Clone, Copy)]
struct Flag<'a>(&'a [&'a str]);

#[derive(Debug, PartialEq)]
enum Verdict {
    Keep,
    Replace {
        with: Vec<String>,
        why: String,
    },
    /// The operator would not start, for this reason, and no edit is safe.
    Refuse(String),
}

/// Returns whether the operator elects a leader.
pub fn migrate(
    containers: &[Container],
    files: &Files,
    options: &Options,
    migration: &mut Migration,
) -> Result<bool, Error> {
    if containers.is_empty() {
        migration.to_do.push(
            "No Deployment here runs the operator, so check its flags against `helm-operator run --help`.".into(),
        );
    }
    let mut elects_leader = false;
    for container in containers {
        let (command, args) = (container.words("command"), container.words("args"));
        // The flags of a script are its own.
        if command.first().is_some_and(|program| !is_operator(program)) {
            elects_leader |= command.iter().chain(&args).any(|word| ELECTS.iter().any(|flag| word.contains(flag)));
            continue;
        }
        let given = [flags(&command), flags(&args)].concat();
        elects_leader |= given.iter().any(|flag| flag.elects_leader());
        for (key, words) in [("command", &command), ("args", &args)] {
            for flag in flags(words) {
                let verdict = decide(flag, &given, &files.manifests, options.refusal);
                if let Verdict::Replace { with, .. } = &verdict {
                    elects_leader |= with.iter().any(|flag| flag == ELECTS[0]);
                }
                carry_out(verdict, flag, container, key, migration)?;
            }
        }
    }
    for (path, word) in [words_of_patches(&files.manifests), words_of_images(&files.dockerfiles)].concat() {
        let flag = Flag(&[word.as_str()]);
        elects_leader |= flag.elects_leader();
        if flag.name() == CONFIG || RETIRED.iter().any(|(name, _)| *name == flag.name()) {
            migration.to_do.push(format!("Remove {} from {path}, since this operator refuses it.", flag.name()));
        }
    }
    Ok(elects_leader)
}

fn carry_out(
    verdict: Verdict,
    flag: Flag,
    container: &Container,
    key: &str,
    migration: &mut Migration,
) -> Result<(), Error> {
    let path = &container.manifest.path;
    match (verdict, &container.keys) {
        (Verdict::Keep, _) => {}
        (Verdict::Refuse(why), _) => migration.to_do.push(format!("The operator would not start with {path}: {why}.")),
        (Verdict::Replace { .. }, None) => migration.to_do.push(format!(
            "Generate {path} again after the edits, as `make bundle` does, since it has {}.",
            flag.name()
        )),
        (Verdict::Replace { with, why }, Some(keys)) => {
            let by_hand = if with.is_empty() { "Remove it.".into() } else { format!("Use {}.", with.join(" ")) };
            let keys = yaml_text::keys(keys, &[key]);
            let replace = |text: &str| yaml_text::replace_items(text, &keys, flag.0[0], flag.0.len(), &with);
            container.manifest.edit(migration, &why, &by_hand, replace)?;
        }
    }
    Ok(())
}

/// `given` are all flags of the container.
fn decide(flag: Flag, given: &[Flag], manifests: &[Manifest], refusal: &dyn Fn(&[&str]) -> Option<String>) -> Verdict {
    let name = flag.name();
    if let Some((_, successor)) = RETIRED.iter().find(|(retired, _)| *retired == name) {
        let advice = successor.map(|successor| format!("; add {successor} once you will not go back"));
        let why = format!("Only the Go operator before 1.0 takes {name}{}.", advice.unwrap_or_default());
        return Verdict::Replace { with: Vec::new(), why };
    }
    if name == CONFIG {
        let file = flag.value().unwrap_or_default().rsplit('/').next();
        let is_named = |it: &&Manifest| it.is("ControllerManagerConfig") && it.path.rsplit('/').next() == file;
        let found: Vec<_> = manifests.iter().filter(is_named).map(|manifest| &manifest.object).collect();
        // Overlays may each have their own file of that name.
        let config = found.first().filter(|first| found.iter().all(|other| other == *first));
        return match config
            .ok_or("the project has no such file, or several that differ".to_owned())
            .and_then(|it| flags_of_config(it, given))
        {
            Ok(with) => {
                let why = "This operator has no --config, and both operators take the file's settings as flags.".into();
                Verdict::Replace { with, why }
            }
            Err(why) => Verdict::Refuse(format!("it has no --config, and {why}. Pass the settings as flags")),
        };
    }
    // Kubernetes fills in a variable only when the container starts.
    if flag.value().is_some_and(|value| value.contains("$(")) {
        return Verdict::Keep;
    }
    refusal(flag.0).map_or(Verdict::Keep, Verdict::Refuse)
}

/// The flags that say what the file does. A flag that is `given` wins over the file, as it does in the Go operator.
fn flags_of_config(config: &Value, given: &[Flag]) -> Result<Vec<String>, String> {
    // A Helm operator serves no webhook.
    let matters =
        |(section, _): &(&String, &Value)| !["apiVersion", "kind", "metadata", "webhook"].contains(&section.as_str());
    let is_known = |section: &str, key: &str| SETTINGS.iter().any(|setting| (setting.0, setting.1) == (section, key));
    for (section, settings) in config.as_object().into_iter().flatten().filter(matters) {
        let Some(settings) = settings.as_object() else { return Err(format!("no flag is known for {section}")) };
        if let Some(key) = settings.keys().find(|key| !is_known(section, key)) {
            return Err(format!("no flag is known for {section}.{key}"));
        }
    }
    let mut flags = Vec::new();
    for (section, key, names) in SETTINGS {
        match &config[section][key] {
            _ if given.iter().any(|flag| names.contains(&flag.name())) => {}
            Value::Null | Value::Bool(false) => {}
            Value::Bool(true) => flags.push(names[0].to_owned()),
            Value::String(value) => flags.push(format!("{}={value}", names[0])),
            value => flags.push(format!("{}={value}", names[0])),
        }
    }
    Ok(flags)
}

/// Leaves out the program and its subcommand.
fn flags<'a>(words: &'a [&'a str]) -> Vec<Flag<'a>> {
    let is_value = |flag: &&str, next: &&str| flag.starts_with('-') && !flag.contains('=') && !next.starts_with('-');
    words.chunk_by(is_value).filter(|words| words[0].starts_with('-')).map(Flag).collect()
}

/// The words of JSON patches, and of the patches inside a kustomization, that may be flags. Each has its file's path.
fn words_of_patches(manifests: &[Manifest]) -> Vec<(&str, String)> {
    let is_patch = |it: &&Manifest| it.object.is_array() || it.object["patches"].is_array();
    let mut words = Vec::new();
    for patch in manifests.iter().filter(|it| !it.is_unused && it.path.starts_with("config/")).filter(is_patch) {
        json::each_string(&patch.object, &mut |text| {
            let parts = text.split(|c: char| c.is_whitespace() || "\"',[]{}".contains(c));
            words
                .extend(parts.filter(|word| word.starts_with("--")).map(|word| (patch.path.as_str(), word.to_owned())));
        });
    }
    words
}

/// The words of `ENTRYPOINT` and `CMD` in the operator's Dockerfiles, each with its file's path.
fn words_of_images(dockerfiles: &[(String, String)]) -> Vec<(&str, String)> {
    let mut words = Vec::new();
    for (path, text) in dockerfiles.iter().filter(|(_, text)| text.contains(watches_file::FILE)) {
        let instructions = Dockerfile::parse(text).stages.into_iter().flat_map(|stage| stage.instructions);
        for start in instructions.filter(|it| it.keyword == "ENTRYPOINT" || it.keyword == "CMD") {
            words.extend([start.flags, start.arguments].concat().into_iter().map(|word| (path.as_str(), word)));
        }
    }
    words
}

impl<'a> Flag<'a> {
    fn name(self) -> &'a str {
        self.0[0].split_once('=').map_or(self.0[0], |(name, _)| name)
    }

    fn value(self) -> Option<&'a str> {
        self.0[0].split_once('=').map(|(_, value)| value).or(self.0.get(1).copied())
    }

    fn elects_leader(self) -> bool {
        ELECTS.contains(&self.name()) && !self.value().is_some_and(|value| value.starts_with(['0', 'f', 'F']))
    }
}

#[cfg(test)]
mod tests {
    use super::super::files;
    use super::*;

    /// The flags after the edits, with `!` for one that is left to the author.
    fn migrated(line: &str, config: &str) -> String {
        let manifests = files::manifests("config/c.yaml", &format!("kind: ControllerManagerConfig\n{config}")).unwrap();
        let words: Vec<_> = line.split(' ').collect();
        let given = flags(&words);
        let refusal = |words: &[&str]| words.concat().contains("bad").then(String::new);
        let result = |flag: &Flag| match decide(*flag, &given, &manifests, &refusal) {
            Verdict::Keep => yaml_text::keys(&[], flag.0),
            Verdict::Replace { with, .. } => with,
            Verdict::Refuse(_) => vec!["!".to_owned()],
        };
        given.iter().flat_map(result).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn flags_become_those_that_both_operators_take() {
        let election = "leaderElection: {leaderElect: true, resourceName: a}";
        let cases = [
            ("--enable-leader-election --metrics-addr :1", "", "--enable-leader-election --metrics-addr :1"),
            ("--max-workers 4 --zap-devel --zap-level=2 --zap-sample", "", "--zap-devel"),
            ("--reconcile-period bad --zap-devel", "", "! --zap-devel"),
            ("--reconcile-period=$(bad)", "", "--reconcile-period=$(bad)"),
            ("--config=/etc/c.yaml", election, "--leader-elect --leader-election-id=a"),
            ("--config c.yaml --leader-election-id=b", election, "--leader-elect --leader-election-id=b"),
            ("--config=c.yaml", "metrics: {bindAddress: 0}\nwebhook: {port: 1}", "--metrics-bind-address=0"),
            ("--config=c.yaml --metrics-addr=:1", "metrics: {bindAddress: ':2'}", "--metrics-addr=:1"),
            ("--config=c.yaml", "leaderElection: {leaderElect: false}", ""),
            ("--config=c.yaml", "cacheNamespace: a", "!"),
            ("--config=c.yaml", "leaderElection: {leaseDuration: 1m}", "!"),
            ("--config=other.yaml", election, "!"),
        ];
        for (line, config, expected) in cases {
            assert_eq!(migrated(line, config), expected, "{line} with {config}");
        }
    }
}
