//! Finds the kinds that a template can make or look up, by reading it rather than running it.
//!
//! A render shows only the branches that its values take. The text shows them all.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::LazyLock;

use helm_chart::Values;
use regex::{Captures, Regex};

use super::kinds;
use crate::scaffold::text::{indentation, pattern};
use crate::watches::TestPolicy;

static ACTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?s)\{\{-?\s*/\*.*?\*/\s*-?\}\}|\{\{(?:"(?:\\.|[^"\\\n])*"|`[^`]*`|.)*?\}\}"#));
static DEFINE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\{\{-?\s*define\s+"([^"]+)"\s*-?\}\}"#));

/// How many helpers and assignments to read for one expression, nearest first. They may refer to each other in loops.
const MOST_PIECES: usize = 32;

/// One place in a template that names a kind.
#[derive(Debug, PartialEq, Eq)]
pub struct Mention {
    pub line: usize,
    pub purpose: Purpose,
    /// What the API group can be. Empty if the text does not tell.
    pub groups: BTreeSet<String>,
    /// What the kind can be. Empty if the text does not tell.
    pub kinds: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// An object of the release, or a hook.
    Object {
        /// Whether it may refer to a ClusterRole, should it be a RoleBinding.
        names_cluster_role: bool,
    },
    Lookup,
}

/// A template without its comments, and with each action on one line. Lines keep their numbers.
pub struct Template(String);

/// The bodies of named templates. They are shared by a chart and all its subcharts.
#[derive(Default)]
pub struct Helpers<'a>(HashMap<&'a str, &'a str>);

impl<'a> Helpers<'a> {
    pub fn add(&mut self, template: &'a Template) {
        let names = DEFINE.captures_iter(&template.0).filter_map(|define| Some(define.get(1)?.as_str()));
        // A body runs to the next definition, which saves pairing each `end` with its opening.
        self.0.extend(names.zip(DEFINE.split(&template.0).skip(1)));
    }
}

impl Template {
    pub fn new(text: &str) -> Self {
        let mut flat = String::with_capacity(text.len());
        let (mut copied, mut owed_lines) = (0, 0);
        for action in ACTION.find_iter(text) {
            let literal = &text[copied..action.start()];
            if literal.contains('\n') {
                flat += &literal.replacen('\n', &"\n".repeat(1 + std::mem::take(&mut owed_lines)), 1);
            } else {
                flat += literal;
            }
            if !action.as_str().trim_start_matches(['{', '-', ' ']).starts_with("/*") {
                flat += &action.as_str().replace('\n', " ");
            }
            owed_lines += action.as_str().matches('\n').count();
            copied = action.end();
        }
        Self(flat + &text[copied..])
    }

    /// `path` tells manifests from partials and notes. `values` are the defaults of the template's own chart.
    pub fn mentions(&self, path: &str, helpers: &Helpers, values: &Values, tests: TestPolicy) -> Vec<Mention> {
        let reader = Reader { template: &self.0, helpers, values };
        let mut mentions = reader.lookups();
        if path.ends_with("NOTES.txt") {
            return mentions;
        }
        let is_partial = path.rsplit('/').next().is_some_and(|name| name.starts_with('_'));
        for section in sections(&self.0) {
            // A named template may as well hold a configuration file, or the part of an object that refers to another.
            let is_fragment = is_partial || section.is_definition;
            if (tests != TestPolicy::Skip || !section.is_test()) && (!is_fragment || section.contains("metadata")) {
                mentions.extend(reader.objects(&section, is_fragment));
            }
        }
        mentions
    }
}

/// The lines of one YAML document or named template.
struct Section<'a> {
    is_definition: bool,
    lines: Vec<(usize, &'a str)>,
}

/// A line of YAML that sets a key.
struct Entry<'a> {
    line: usize,
    depth: usize,
    key: &'a str,
    value: &'a str,
}

fn sections(template: &str) -> Vec<Section<'_>> {
    let mut sections = Vec::new();
    let mut current = Section { is_definition: false, lines: Vec::new() };
    for (index, line) in template.lines().enumerate() {
        let is_definition = DEFINE.is_match(line);
        if is_definition || after_actions(line).starts_with("---") {
            sections.push(std::mem::replace(&mut current, Section { is_definition, lines: Vec::new() }));
        }
        current.lines.push((index + 1, line));
    }
    sections.push(current);
    sections
}

/// What follows the actions that a line begins with.
fn after_actions(mut line: &str) -> &str {
    while line.trim_start().starts_with("{{")
        && let Some(action) = ACTION.find(line)
    {
        line = &line[action.end()..];
        if action.as_str().ends_with("-}}") {
            line = line.trim_start();
        }
    }
    line
}

impl<'a> Section<'a> {
    fn contains(&self, text: &str) -> bool {
        self.lines.iter().any(|(_, line)| line.contains(text))
    }

    fn is_test(&self) -> bool {
        static TEST: LazyLock<Regex> = LazyLock::new(|| pattern(r#"helm\.sh/hook["']?:\s*["']?test[a-z-]*["']?\s*$"#));
        self.lines.iter().any(|(_, line)| TEST.is_match(line))
    }

    fn entries(&self) -> Vec<Entry<'a>> {
        static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^( *(?:- +)?)["']?([\w./-]+)["']? *:(\s.*|$)"#));
        let entry = |&(line, text): &(usize, &'a str)| {
            let (_, [lead, key, value]) = KEY.captures(after_actions(text))?.extract();
            Some(Entry { line, depth: lead.len(), key, value })
        };
        self.lines.iter().filter_map(entry).collect()
    }

    /// The line of an action that prints whole objects, as a chart's `extraObjects` do.
    fn printed_objects(&self) -> Option<usize> {
        static PRINT: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"\{\{-?\s*(\(?(tpl|toYaml)\b|[.$][^=}]*\|\s*toYaml|include "[^"]*[rR]ender")"#));
        self.lines.iter().find(|(_, line)| PRINT.is_match(line) && indentation(line) < 8).map(|(number, _)| *number)
    }
}

struct Reader<'a> {
    template: &'a str,
    helpers: &'a Helpers<'a>,
    values: &'a Values,
}

impl Reader<'_> {
    fn lookups(&self) -> Vec<Mention> {
        static LOOKUP: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"[\s({]lookup\s+(\([^()]*\)|["$.][^\s()]*)\s+(\([^()]*\)|["$.][^\s()]*)"#));
        let mention = |line, call: Captures| {
            let [version, kind] = [1, 2].map(|argument| format!("{{{{ {} }}}}", &call[argument]));
            Mention { line, purpose: Purpose::Lookup, groups: self.groups(&version), kinds: self.kinds(&kind) }
        };
        let lines = self.template.lines().zip(1..).filter(|(text, _)| text.contains("lookup"));
        let actions = lines.flat_map(|(text, line)| ACTION.find_iter(text).map(move |action| (action.as_str(), line)));
        actions.flat_map(|(text, line)| LOOKUP.captures_iter(text).map(move |call| mention(line, call))).collect()
    }

    fn objects(&self, section: &Section, is_fragment: bool) -> Vec<Mention> {
        let names_cluster_role = section.contains("ClusterRole") || section.contains("roleRef: {{");
        let purpose = Purpose::Object { names_cluster_role };
        let entries = section.entries();
        let Some(mut depth) = entries.iter().map(|entry| entry.depth).min() else {
            let unknown = |line| Mention { line, purpose, groups: BTreeSet::new(), kinds: BTreeSet::new() };
            return section.printed_objects().filter(|_| !is_fragment).map(unknown).into_iter().collect();
        };
        let kind_entries = || entries.iter().filter(|entry| entry.key == "kind");
        if kind_entries().any(|entry| entry.depth == depth && entry.value.trim().ends_with("List")) {
            let Some(items) = kind_entries().map(|entry| entry.depth).filter(|&inner| inner > depth).min() else {
                return Vec::new();
            };
            depth = items;
        }

        let is_header = |entry: &&Entry| entry.depth == depth && matches!(entry.key, "apiVersion" | "kind");
        let headers: Vec<_> = entries.iter().filter(is_header).collect();
        // Branches give runs of one key. Each run belongs with its neighbour, whichever of the two comes first.
        let runs: Vec<_> = headers.chunk_by(|one, other| one.key == other.key).collect();
        let mut mentions = Vec::new();
        for (index, run) in runs.iter().enumerate().filter(|(_, run)| run[0].key == "kind") {
            let versions = runs.get(index ^ 1).or(runs.get(index.wrapping_sub(1))).copied().unwrap_or_default();
            if is_fragment && versions.is_empty() {
                continue;
            }
            let groups: BTreeSet<_> = versions.iter().flat_map(|entry| self.groups(entry.value)).collect();
            for entry in *run {
                mentions.push(Mention {
                    line: entry.line,
                    purpose,
                    groups: groups.clone(),
                    kinds: self.kinds(entry.value),
                });
            }
        }
        mentions
    }

    fn groups(&self, expression: &str) -> BTreeSet<String> {
        static API_VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:([a-z0-9.-]+)/|v1$)(v\d\w*)?$"));
        let group =
            |word: &String| Some(API_VERSION.captures(word)?.get(1).map_or("", |group| group.as_str()).to_owned());
        self.words(expression).iter().filter_map(group).collect()
    }

    fn kinds(&self, expression: &str) -> BTreeSet<String> {
        let mut found = self.words(expression);
        found.retain(|word| word.starts_with(char::is_uppercase) && word.chars().all(|c| c.is_ascii_alphanumeric()));
        // One known outcome of an action is just the default.
        if let (Some(default), 1, true) = (found.first(), found.len(), expression.trim_start().starts_with(['{', '"']))
            && expression.contains("{{")
        {
            found.extend(kinds::alternatives(default).iter().map(|&kind| kind.to_owned()));
        }
        found
    }

    /// The words that an expression might print: its text, its strings, and what its values, helpers and variables hold.
    fn words(&self, expression: &str) -> BTreeSet<String> {
        static CONDITION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\{\{-?\s*(else\s+)?if\b"));
        static COMPARISON: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\((eq|ne|\S*\.Has)\s[^()]*\)"#));
        static OPERAND: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#""([^"]*)"|\$?\.Values\.([\w.]+)|(\$\w+)[\s|)}]"#));

        let mut found = BTreeSet::new();
        let mut pieces = VecDeque::from([expression]);
        for _ in 0..MOST_PIECES {
            let Some(piece) = pieces.pop_front() else { break };
            let text = ACTION.replace_all(piece, " ");
            let lines = text.lines().filter_map(|line| line.split('#').next());
            found.extend(lines.flat_map(|line| line.split([' ', '\t', '"', '\''])).map(str::to_owned));
            for action in ACTION.find_iter(piece).filter(|action| !CONDITION.is_match(action.as_str())) {
                for operand in OPERAND.captures_iter(&COMPARISON.replace_all(action.as_str(), "")) {
                    match [1, 2, 3].map(|group| operand.get(group).map(|found| found.as_str())) {
                        [Some(string), ..] => {
                            found.insert(string.to_owned());
                            pieces.extend(self.helpers.0.get(string));
                        }
                        [_, Some(path), _] => found.extend(self.default_at(path).map(str::to_owned)),
                        [.., Some(variable)] if pieces.len() < MOST_PIECES => pieces.extend(self.assignments(variable)),
                        _ => {}
                    }
                }
            }
        }
        found
    }

    fn default_at(&self, path: &str) -> Option<&str> {
        let mut keys = path.split('.');
        let top = self.values.get(keys.next()?)?;
        keys.fold(top, |value, key| &value[key]).as_str()
    }

    fn assignments(&self, variable: &str) -> impl Iterator<Item = &str> {
        let assigns = move |action: &&str| {
            let mut after = action.split(variable).skip(1).map(str::trim_start);
            after.any(|rest| rest.starts_with(":=") || rest.starts_with('='))
        };
        let lines = self.template.lines().filter(move |line| assigns(line));
        lines.flat_map(|line| ACTION.find_iter(line)).map(|action| action.as_str()).filter(assigns).take(16)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each mention as `groups/kinds`.
    fn scan(path: &str, text: &str) -> Vec<String> {
        let partial =
            Template::new(r#"{{ define "api" }}{{ if .x }}{{ print "a.io/v1" }}{{ else }}b.io/v2{{ end }}{{ end }}"#);
        let mut helpers = Helpers::default();
        helpers.add(&partial);
        let join = |names: &BTreeSet<String>| names.iter().cloned().collect::<Vec<_>>().join(",");
        let mentions = Template::new(text).mentions(
            path,
            &helpers,
            json!({"web": {"kind": "Deployment"}}).as_object().unwrap(),
            TestPolicy::Skip,
        );
        mentions.iter().map(|mention| format!("{}/{}", join(&mention.groups), join(&mention.kinds))).collect()
    }

    #[test]
    fn finds_the_kinds_of_every_branch() {
        let cases: &[(&str, &[&str])] = &[
            ("{{ if .x -}}\napiVersion: v1\nkind: \"Secret\" # Not This\n{{ end }}", &["/Secret"]),
            ("kind: A\napiVersion: a.io/v1\n---\nkind: B\napiVersion: b.io/v1", &["a.io/A", "b.io/B"]),
            (
                "{{ if .x }}\napiVersion: a.io/v1\nkind: A\n{{ else }}\napiVersion: b.io/v1\nkind: B",
                &["a.io/A", "b.io/B"],
            ),
            ("apiVersion: {{ include \"api\" . }}\nkind: {{ if .x }}A{{ else }}B{{ end }}", &["a.io,b.io/A,B"]),
            ("apiVersion: v1\nkind: {{ ternary \"A\" \"B\" (eq .x \"C\") }}", &["/A,B"]),
            ("{{ $k := \"A\" }}{{ $k = \"B\" }}\napiVersion: a.io/v1\nkind: {{ $k }}", &["a.io/A,B"]),
            ("apiVersion: apps/v1\nkind: {{ .Values.web.kind }}", &["apps/DaemonSet,Deployment,StatefulSet"]),
            ("apiVersion: v1\nkind: List\nitems:\n- apiVersion: a.io/v1\n  kind: A\n  ref:\n    kind: B", &["a.io/A"]),
            ("{{ $s := lookup \"a.io/v1\" \"A\" .Release.Namespace\n \"x\" }}", &["a.io/A"]),
        ];
        for (text, expected) in cases {
            assert_eq!(scan("templates/a.yaml", text), *expected, "{text}");
        }
    }

    #[test]
    fn passes_over_what_is_never_created() {
        for text in [
            "{{/*\napiVersion: v1\nkind: A\n*/}}\n# lookup \"v1\" \"B\"",
            "apiVersion: v1\nkind: Pod\nmetadata:\n  annotations:\n    \"helm.sh/hook\": test",
            "{{ define \"config\" }}\napiVersion: v1\nkind: Config\n{{ end }}",
        ] {
            assert_eq!(scan("templates/a.yaml", text), [""; 0], "{text}");
        }
        assert_eq!(scan("templates/a.yaml", "apiVersion: v1\nkind: A\nroleRef:\n  kind: B"), ["/A"]);
    }

    #[test]
    fn says_where_it_cannot_tell() {
        let text = "{{/* two\nlines */}}\n{{ range .Values.extra }}\n---\n{{ tpl (toYaml .) $ }}\n{{ end }}";
        let mentions =
            Template::new(text).mentions("templates/a.yaml", &Helpers::default(), &Values::new(), TestPolicy::Skip);
        assert_eq!(mentions.iter().map(|mention| (mention.line, mention.kinds.len())).collect::<Vec<_>>(), [(5, 0)]);
    }
}
