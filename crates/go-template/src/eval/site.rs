//! Says where in the templates a call is made, in terms that outlast an edit elsewhere in them.

use std::sync::Arc;

use crate::Value;
use crate::syntax::Source;

/// How much of a line counts on each side of a call.
const MAX_CONTEXT: usize = 200;

/// The templates and the loops that are running, outermost first.
#[derive(Default)]
pub(super) struct CallStack {
    /// The source of each template, and the position of its latest call.
    templates: Vec<(Arc<Source>, u32)>,
    /// The key of a map, or the element of a list, that each loop has reached.
    pub(super) loops: Vec<Value>,
}

impl CallStack {
    pub(super) fn enter(&mut self, source: &Arc<Source>) {
        self.templates.push((source.clone(), 0));
    }

    pub(super) fn leave(&mut self) {
        self.templates.pop();
    }

    #[inline]
    pub(super) fn move_to(&mut self, position: u32) {
        if let Some((_, current)) = self.templates.last_mut() {
            *current = position;
        }
    }

    /// It has the text of each line and not its number, so that adding a line above changes nothing.
    pub(super) fn describe(&self) -> Vec<u8> {
        let mut site = Vec::new();
        for (source, position) in &self.templates {
            let (before, after) = source.text.split_at((*position as usize).min(source.text.len()));
            let line_length = |bytes: &mut dyn Iterator<Item = &u8>| {
                bytes.take(MAX_CONTEXT).take_while(|byte| **byte != b'\n').count()
            };
            let before = &before[before.len() - line_length(&mut before.iter().rev())..];
            let after = &after[..line_length(&mut after.iter())];
            site.extend([source.name.as_bytes(), b"\0", before.trim_ascii_start(), b"\0", after, b"\n"].concat());
        }
        for item in &self.loops {
            let name = match item {
                Value::Map(map) => map.get("name"),
                other => Some(other.clone()),
            };
            if let Some(Value::String(name)) = name {
                site.extend_from_slice(&name[..name.len().min(MAX_CONTEXT)]);
            }
            site.push(b'\n');
        }
        site
    }
}
