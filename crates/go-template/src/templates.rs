//! Parsed files, and the sets in which their templates find each other.

use std::sync::Arc;

use foldhash::HashMap;

use crate::syntax::{self, Forest, Tree};
use crate::{Budget, Error, Functions, Str};

/// A parsed text: the template that bears its name, and those that it defines. Immutable, and cheap to clone.
#[derive(Clone, Debug)]
pub struct File(pub(crate) Arc<Forest>);

impl File {
    /// Parses `text`, which may call only these functions.
    pub fn parse(name: &str, text: impl Into<Str>, functions: &Functions) -> Result<File, Error> {
        File::parse_within(name, text.into(), functions, &Budget::unlimited())
    }

    pub(crate) fn parse_within(name: &str, text: Str, functions: &Functions, budget: &Budget) -> Result<File, Error> {
        syntax::parse(name, text, functions, budget).map(|forest| File(Arc::new(forest)))
    }

    /// The name that it was parsed under.
    pub fn name(&self) -> &str {
        &self.0.main.source.name
    }
}

/// Templates that can call each other by name.
#[derive(Clone, Debug)]
pub struct Templates {
    pub(crate) functions: Functions,
    trees: HashMap<Str, Arc<Tree>>,
}

impl Templates {
    /// An empty set. The functions are those for text that is parsed during a render.
    pub fn new(functions: &Functions) -> Templates {
        Templates { functions: functions.clone(), trees: HashMap::default() }
    }

    /// Adds the templates of a file. Each replaces an earlier one of its name, unless it is only white space.
    pub fn add(&mut self, file: &File) {
        for (name, tree) in &file.0.by_name {
            if !(tree.is_blank && self.trees.contains_key(name)) {
                self.trees.insert(name.clone(), Arc::clone(tree));
            }
        }
    }

    pub(crate) fn get(&self, name: &[u8]) -> Option<&Arc<Tree>> {
        self.trees.get(name)
    }
}
