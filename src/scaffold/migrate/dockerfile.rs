//! Reads a Dockerfile's stages and instructions, as far as a change of its base image needs them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::scaffold::text::pattern;

pub struct Instruction {
    /// In capitals.
    pub keyword: String,
    /// Those such as `--from=builder`.
    pub flags: Vec<String>,
    /// The rest, as words or as the items of a JSON list.
    pub arguments: Vec<String>,
    pub is_json: bool,
    /// Where it is in the text, with its last line break.
    pub place: Range<usize>,
}

pub struct Stage {
    pub from: Instruction,
    /// What `from` names, with the defaults of its variables filled in.
    pub image: String,
    /// The earlier stage that `image` names, if it does.
    pub parent: Option<usize>,
    pub instructions: Vec<Instruction>,
}

pub struct Dockerfile {
    pub stages: Vec<Stage>,
    /// The defaults of the `ARG`s before the first stage.
    defaults: HashMap<String, String>,
}

impl Dockerfile {
    pub fn parse(text: &str) -> Self {
        let mut dockerfile = Self { stages: Vec::new(), defaults: HashMap::new() };
        for instruction in instructions(text) {
            if instruction.keyword == "FROM" {
                let image = dockerfile.expand(instruction.arguments.first().map_or("", String::as_str));
                let parent = dockerfile.stage_named(&image);
                dockerfile.stages.push(Stage { from: instruction, image, parent, instructions: Vec::new() });
            } else if let Some(stage) = dockerfile.stages.last_mut() {
                stage.instructions.push(instruction);
            } else if instruction.keyword == "ARG" {
                for (name, value) in instruction.arguments.iter().filter_map(|argument| argument.split_once('=')) {
                    dockerfile.defaults.insert(name.to_owned(), dockerfile.expand(value));
                }
            }
        }
        dockerfile
    }

    /// The stages that the one at `index` is built on, from the first, and that stage itself.
    pub fn lineage(&self, index: usize) -> Vec<usize> {
        let mut lineage: Vec<_> = std::iter::successors(Some(index), |index| self.stages[*index].parent).collect();
        lineage.reverse();
        lineage
    }

    /// The stage that `FROM` or `--from` means by `name`.
    pub fn stage_named(&self, name: &str) -> Option<usize> {
        let is_named = |stage: &Stage| stage.from.arguments.get(2).is_some_and(|own| own.eq_ignore_ascii_case(name));
        self.stages.iter().position(is_named).or(name.parse().ok().filter(|index| *index < self.stages.len()))
    }

    /// A variable with no default stays as it is written.
    fn expand(&self, word: &str) -> String {
        static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})"));

        let value = |found: &Captures| {
            let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
            let default = self.defaults.get(name).map(String::as_str).filter(|default| !default.is_empty());
            default.or(found.get(3).map(|fallback| fallback.as_str())).unwrap_or(&found[0]).to_owned()
        };
        VARIABLE.replace_all(word.trim_matches(['"', '\'']), value).into_owned()
    }
}

impl Instruction {
    pub fn flag(&self, name: &str) -> Option<&str> {
        self.flags.iter().find_map(|flag| flag.strip_prefix(name)?.strip_prefix('='))
    }

    fn new(joined: &str, place: Range<usize>) -> Self {
        let mut words = joined.split_whitespace().map(str::to_owned).peekable();
        let keyword = words.next().unwrap_or_default().to_uppercase();
        let flags = std::iter::from_fn(|| words.next_if(|word| word.starts_with("--"))).collect();
        let words: Vec<String> = words.collect();
        let list = serde_json::from_str::<Vec<String>>(&words.join(" ")).ok();
        Self { keyword, flags, is_json: list.is_some(), arguments: list.unwrap_or(words), place }
    }
}

fn instructions(text: &str) -> Vec<Instruction> {
    static HEREDOC: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:^|\s)<<-?["']?([A-Za-z_]\w*)"#));

    let mut instructions = Vec::new();
    let mut lines = text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((*end - line.len()..*end, line.trim()))
    });
    let is_content = |(_, line): &(Range<usize>, &str)| !line.is_empty() && !line.starts_with('#');
    while let Some((mut place, first)) = lines.find(is_content) {
        let mut joined = first.to_owned();
        while joined.ends_with('\\') {
            joined.pop();
            let Some((next, line)) = lines.find(is_content) else { break };
            joined = format!("{joined} {line}");
            place.end = next.end;
        }
        let mut instruction = Instruction::new(&joined, place);
        if ["RUN", "COPY", "ADD"].contains(&instruction.keyword.as_str()) {
            for heredoc in HEREDOC.captures_iter(&joined) {
                if let Some((last, _)) = lines.find(|(_, line)| *line == &heredoc[1]) {
                    instruction.place.end = last.end;
                }
            }
        }
        instructions.push(instruction);
    }
    instructions
}
