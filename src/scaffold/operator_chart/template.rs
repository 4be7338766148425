//! Prints an object as a Helm template.
//!
//! Where Helm must fill something in, the object first gets a placeholder. It is then printed as YAML, every `{{` of
//! its own is escaped, and only after that do the placeholders become actions. So the author's text stays text.

use helm_chart::yaml;
use serde_json::Value;

use crate::digest::Digest;

/// What a placeholder stands for. Each holds a pipeline of Go's templates.
pub enum Slot {
    /// A scalar, or a part of one.
    Scalar(String),
    /// The value of a key, of any shape.
    Value(String),
    /// The value of a key that is left out if the value is empty. It cannot be the first key of a list's item.
    Optional(String),
    /// Further entries of a map or a list. The placeholder is a key, or an item.
    More(String),
}

pub struct Slots {
    prefix: String,
    slots: Vec<Slot>,
}

impl Slots {
    /// No text holds its own digest, so nothing in `objects` can be taken for a placeholder.
    pub fn unlike(objects: &[Value]) -> Self {
        // As a key, a placeholder then sorts after the author's keys.
        Self { prefix: format!("zz{:016x}", Digest::of_json(&objects).short()), slots: Vec::new() }
    }

    /// Returns the placeholder.
    pub fn add(&mut self, slot: Slot) -> String {
        self.slots.push(slot);
        self.placeholder(self.slots.len() - 1)
    }

    pub fn print(&self, object: &Value) -> String {
        let escaped = yaml::to_string(object).replace("{{", r#"{{ "{{" }}"#);
        escaped.split_inclusive('\n').map(|line| self.fill(line)).collect()
    }

    fn placeholder(&self, index: usize) -> String {
        format!("{}n{index}z", self.prefix)
    }

    fn fill(&self, line: &str) -> String {
        let mut line = line.to_owned();
        for (index, slot) in self.slots.iter().enumerate() {
            let placeholder = self.placeholder(index);
            let Some((before, _)) = line.split_once(&placeholder) else { continue };
            let key = before.trim_end();
            let margin = &before[..before.len() - before.trim_start().len()];
            let inside = before.len() - before.trim_start_matches([' ', '-']).len() + 2;
            let with = |pipeline: &str, body: String| {
                format!("{margin}{{{{- with {pipeline} }}}}\n{body}{margin}{{{{- end }}}}\n")
            };
            line = match slot {
                Slot::Scalar(pipeline) => line.replace(&placeholder, &format!("{{{{ {pipeline} }}}}")),
                Slot::Value(pipeline) => format!("{key}\n{}", to_yaml(pipeline, inside)),
                Slot::Optional(pipeline) => with(pipeline, format!("{key}\n{}", to_yaml(".", inside))),
                Slot::More(pipeline) => with(pipeline, to_yaml(".", margin.len())),
            };
        }
        line
    }
}

/// A line that prints the pipeline's result with this indentation.
fn to_yaml(pipeline: &str, width: usize) -> String {
    format!("{:width$}{{{{- {pipeline} | toYaml | nindent {width} }}}}\n", "")
}
