//! Compares our renders with those of the real `helm`. The tests of the `sprig` crate use this file too.
//!
//! A table has one case on each line:
//!
//! - A line with `{{` in it is a template, in which `⏎` is a line break. Any other line is an expression, whose
//!   type and value are compared.
//! - `NAME = a ¦ b ¦ c` defines a set, and a case with `«NAME»` in it stands for one case with each member.
//! - If a case fails, the message must be Helm's. A leading `~` asks only that both fail.
//! - The dot is [`DATA`].

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use go_template::{Error, ErrorKind, Evaluator, File, Functions, Host, Limits, List, Map, Templates, Value};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

const DATA: &str = r#"{
    "text": "héllo", "blank": "", "one": 1, "zero": 0, "half": 0.5, "big": 1000000, "true": true, "false": false,
    "null": null, "list": ["a", 2, null, [true], {"k": "v"}], "none": [], "empty": {}, "words": ["b", "a", "c"],
    "map": {"b": 1, "a": {"x": "y", "null": null}, "é": [1.5]}
}"#;

/// Of a case that stands for more than this many, an even sample is taken.
const MAX_EXPANSION: usize = 1_500;

pub struct Oracle<'a> {
    pub functions: Functions,
    pub host: &'a dyn Host,
}

#[derive(Clone)]
struct Case {
    template: String,
    compares_message: bool,
}

impl Case {
    fn new(line: &str) -> Case {
        let text = line.strip_prefix('~').unwrap_or(line).replace('⏎', "\n");
        let template = if text.contains("{{") { text } else { format!(r#"{{{{ {text} | printf "%T %#[1]v" }}}}"#) };
        Case { template, compares_message: !line.starts_with('~') }
    }
}

impl Oracle<'_> {
    pub fn check_table(&self, table: &str) {
        self.check(&cases(table));
    }

    /// Checks `count` generated cases, which are the same on every run. `CASES` in the environment asks for more.
    pub fn check_generated(&self, count: usize, lines: impl Strategy<Value = String>) {
        let count = std::env::var("CASES").map_or(count, |count| count.parse().expect("CASES is a number"));
        let mut runner = TestRunner::deterministic();
        self.check(&(0..count).map(|_| lines.new_tree(&mut runner).unwrap().current()).collect::<Vec<_>>());
    }

    fn check(&self, lines: &[String]) {
        assert!(!lines.is_empty());
        let (mut rendered, mut failed) = (Vec::new(), Vec::new());
        for case in lines.iter().map(|line| Case::new(line)) {
            match self.render(&case.template) {
                Ok(text) => rendered.push((case, text)),
                Err(error) => failed.push((case, error)),
            }
        }
        let differences = [compare_output(rendered), failed.chunks(2_000).flat_map(compare_errors).collect()].concat();
        let shown = differences[..differences.len().min(25)].join("\n");
        assert!(differences.is_empty(), "{} of {} cases differ from helm:\n{shown}", differences.len(), lines.len());
    }

    fn render(&self, template: &str) -> Result<Vec<u8>, Error> {
        let file = File::parse("case/templates/_case.tpl", template, &self.functions)?;
        let mut templates = Templates::new(&self.functions);
        templates.add(&file);
        let data = from_json(serde_json::from_str(DATA).unwrap());
        Evaluator::new(&templates, self.host, Limits::default()).execute(file.name(), data).map(|text| text.to_vec())
    }
}

/// The lines of a table, with its sets filled in.
pub fn cases(table: &str) -> Vec<String> {
    let mut sets = BTreeMap::new();
    let mut lines = Vec::new();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with("# ")) {
        match line.split_once(" = ").filter(|(name, _)| name.bytes().all(|byte| byte.is_ascii_uppercase())) {
            Some((name, members)) => sets.entry(name).or_insert_with(Vec::new).extend(members.split(" ¦ ")),
            None => lines.extend(expand(line, &sets)),
        }
    }
    lines
}

fn expand(line: &str, sets: &BTreeMap<&str, Vec<&str>>) -> Vec<String> {
    let mut pieces = line.split('«');
    let start = pieces.next().unwrap();
    let holes: Vec<_> =
        pieces.map(|piece| piece.split_once('»').unwrap()).map(|(name, rest)| (&sets[name], rest)).collect();
    let total: usize = holes.iter().map(|(members, _)| members.len()).product();
    // A large prime shares no factor with the total, so its multiples never repeat.
    let samples = (0..total.min(MAX_EXPANSION)).map(|sample| sample * 1_000_003 % total);
    let fill = |mut index: usize| {
        holes.iter().fold(start.to_owned(), |line, (members, rest)| {
            let member = members[index % members.len()];
            index /= members.len();
            line + member + rest
        })
    };
    samples.map(fill).collect()
}

fn from_json(json: serde_json::Value) -> Value {
    match json {
        serde_json::Value::Null => Value::Nil,
        serde_json::Value::Bool(truth) => truth.into(),
        serde_json::Value::Number(number) => number.as_f64().unwrap().into(),
        serde_json::Value::String(text) => text.into(),
        serde_json::Value::Array(items) => items.into_iter().map(from_json).collect::<List>().into(),
        serde_json::Value::Object(pairs) => {
            pairs.into_iter().map(|(key, item)| (key, from_json(item))).collect::<Map>().into()
        }
    }
}

fn write_chart(folder: &Path, files: &[(&str, &str)]) {
    fs::create_dir_all(folder.join("templates")).unwrap();
    fs::write(folder.join("Chart.yaml"), "{apiVersion: v2, name: case, version: 1.0.0}").unwrap();
    for (name, text) in files {
        fs::write(folder.join(name), text).unwrap();
    }
}

fn helm(folder: &Path, args: impl IntoIterator<Item = String>) -> Output {
    let output = Command::new("helm").current_dir(folder).args(args).output();
    output.expect("these tests need helm 3.19 on PATH; `make test` fetches it")
}

/// Renders all cases as one chart. A case that stops it is reported and left out of the next try.
fn compare_output(mut cases: Vec<(Case, Vec<u8>)>) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let mut differences = Vec::new();
    while !cases.is_empty() && differences.len() < 10 {
        // A case that defines templates goes through `tpl`, which hides them from the others. The rest are included,
        // since `tpl` would remove `<no value>`.
        let mut helpers = String::new();
        let mut main = format!("{{{{ $data := fromJson `{DATA}` }}}}\n");
        for (index, (case, _)) in cases.iter().enumerate() {
            let call = if case.template.contains("define") || case.template.contains("block") {
                format!("tpl {}", go_template::strconv::quote(case.template.as_bytes()))
            } else {
                helpers += &format!("{{{{ define \"{index}\" }}}}{}{{{{ end }}}}\n", case.template);
                format!("include \"{index}\"")
            };
            main += &format!("# ={{{{ {call} (deepCopy $data) | printf \"%x\" }}}}\n");
        }
        write_chart(folder.path(), &[("templates/_cases.tpl", &helpers), ("templates/main.yaml", &main)]);
        let output = helm(folder.path(), ["template", "."].map(String::from));
        if !output.status.success() {
            let message = String::from_utf8_lossy(&output.stderr);
            let line =
                message.split_once("main.yaml:").and_then(|(_, rest)| rest.split(':').next()?.parse::<usize>().ok());
            let (case, ours) =
                cases.remove(line.unwrap_or_else(|| panic!("helm failed: {message}")) - 1 - DATA.lines().count());
            differences.push(difference(&case, &go_template::strconv::quote(&ours), message.lines().next().unwrap()));
            continue;
        }
        let stdout = String::from_utf8(output.stdout).unwrap();
        let results: Vec<_> = stdout.lines().filter_map(|line| line.strip_prefix("# =")).map(from_hex).collect();
        assert_eq!(results.len(), cases.len());
        let show = |text: &[u8]| str::from_utf8(text).map_or_else(|_| go_template::strconv::quote(text), str::to_owned);
        let unequal = cases.iter().zip(results).filter(|((_, ours), theirs)| ours != theirs);
        differences.extend(unequal.map(|((case, ours), theirs)| difference(case, &show(ours), &show(&theirs))));
        break;
    }
    differences
}

fn from_hex(text: &str) -> Vec<u8> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect()
}

/// `helm template` stops at the first error, but one `helm lint` reports an error for each of many charts.
fn compare_errors(cases: &[(Case, Error)]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let main = format!("# {{{{ include \"case/templates/_case.tpl\" (fromJson `{DATA}`) | len }}}}");
    for (index, (case, _)) in cases.iter().enumerate() {
        let files = [("templates/_case.tpl", case.template.as_str()), ("templates/main.yaml", &main)];
        write_chart(&folder.path().join(index.to_string()), &files);
    }
    let output =
        helm(folder.path(), std::iter::once("lint".to_owned()).chain((0..cases.len()).map(|index| index.to_string())));
    let stdout = String::from_utf8_lossy(&output.stdout);
    let reports: Vec<_> = stdout.split("==> Linting ").skip(1).collect();
    assert_eq!(reports.len(), cases.len(), "{}", String::from_utf8_lossy(&output.stderr));
    let compare = |((case, error), report): (&(Case, Error), &str)| {
        let ours = as_helm_words_it(error);
        match report.split_once("[ERROR] templates/: ") {
            Some((_, theirs)) if !case.compares_message || theirs.contains(&format!("{ours}\n")) => None,
            Some((_, theirs)) => {
                Some(difference(case, &ours, theirs.split("calling include: ").last().unwrap().trim_end()))
            }
            None => Some(difference(case, &ours, "no error")),
        }
    };
    cases.iter().zip(reports).filter_map(compare).collect()
}

/// Of a parse error, Helm keeps the place and what follows the last colon.
fn as_helm_words_it(error: &Error) -> String {
    match (error.kind(), error.frames().next()) {
        (ErrorKind::Parse, Some(frame)) => {
            format!("parse error at ({}:{}): {}", frame.file, frame.line, error.message().rsplit(": ").next().unwrap())
        }
        _ => error.to_string(),
    }
}

fn difference(case: &Case, ours: &str, theirs: &str) -> String {
    format!("{}\n    ours: {ours}\n    helm: {theirs}", case.template)
}
