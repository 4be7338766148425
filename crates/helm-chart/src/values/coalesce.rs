//! Fills values in from the defaults of a chart and its subcharts.
//!
//! This works on shared maps, as Helm does, because the sharing shows. A subchart gets copies of only the first two
//! levels of `global`, so its default for `global.a.b.c` lands in a map that its parent and siblings read too.

use go_template::{Budget, Limits, Map, Str, Value};

use super::table;
use crate::version::NullDefaults;
use crate::{Error, HelmVersion};

const GLOBAL: &str = "global";

/// The defaults of a chart, under the name by which its parent knows it, and those of its subcharts.
#[derive(Debug, Clone)]
pub(crate) struct Layer {
    name: Str,
    defaults: Map,
    /// The defaults that reach a render, if this version of Helm leaves out their nulls.
    without_nulls: Option<Map>,
    /// What nulls do in the merges that must not delete them yet.
    kept_nulls: Nulls,
    children: Vec<Layer>,
}

/// One of `import-values`: paths to a map in the subchart's values and to its place in the parent's.
#[derive(Debug, Clone)]
pub(crate) struct Import {
    pub(crate) child: String,
    pub(crate) parent: String,
}

/// What a null does to the default that it covers.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Nulls {
    /// Both go. A null that covers nothing stays.
    Delete,
    Keep,
    /// The null stays, and is written into the map of the default too.
    Spread,
}

impl Layer {
    pub(crate) fn new(name: &str, defaults: Map, children: Vec<Self>, helm: HelmVersion) -> Self {
        let without_nulls = match helm.behaviour().null_defaults {
            NullDefaults::Kept => None,
            NullDefaults::Dropped => Some(without_nulls(&defaults)),
        };
        let kept_nulls = if helm.behaviour().spreads_nulls { Nulls::Spread } else { Nulls::Keep };
        Self { name: name.into(), defaults, without_nulls, kept_nulls, children }
    }

    /// The same layer with other defaults.
    pub(crate) fn with_defaults(self, defaults: Map) -> Self {
        Self { without_nulls: self.without_nulls.map(|_| without_nulls(&defaults)), defaults, ..self }
    }

    pub(crate) fn defaults(&self) -> &Map {
        &self.defaults
    }

    /// Completes `values` in place. They share no map with the defaults afterwards.
    pub(crate) fn coalesce(&self, values: &Map) -> Result<(), Error> {
        self.apply(values, Nulls::Delete)
    }

    fn apply(&self, values: &Map, nulls: Nulls) -> Result<(), Error> {
        let without_nulls = self.without_nulls.as_ref().filter(|_| nulls == Nulls::Delete).map(Map::lazy_copy);
        for (key, default) in self.defaults.lazy_copy().entries().iter() {
            // A subchart's nulls must live until they meet its own defaults.
            let is_subchart = self.children.iter().any(|child| child.name == *key);
            let default = match &without_nulls {
                // Helm 4 spares the parent's nulls for a subchart only if the user has values for that subchart too.
                Some(_) if is_subchart && values.contains_key(key) => default.clone(),
                Some(without_nulls) => match without_nulls.get(key) {
                    Some(default) => default,
                    None if values.contains_key(key) => Value::Nil,
                    None => continue,
                },
                None => default.clone(),
            };
            fill_key(values, key, &default, nulls, if is_subchart { self.kept_nulls } else { nulls });
        }
        for child in &self.children {
            let own = match values.get(&child.name) {
                Some(Value::Map(own)) => own,
                Some(other) => {
                    let found = if other.is_nil() { "null" } else { other.kind() };
                    let name = &child.name;
                    return Err(Error::invalid(format!(
                        "type mismatch on {name}: a subchart's values must be a map, not {found}"
                    )));
                }
                None => {
                    let own = Map::new();
                    values.insert(&child.name, own.clone());
                    own
                }
            };
            pass_globals(values, &own, self.kept_nulls);
            child.apply(&own, nulls)?;
        }
        Ok(())
    }
}

/// The defaults of `layer` with those of its subcharts merged in, and then with what it imports from them.
pub(crate) fn import<'a>(layer: &Layer, imports: impl Iterator<Item = (&'a str, &'a Import)>) -> Result<Map, Error> {
    let (merged, imported) = (Map::new(), Map::new());
    layer.apply(&merged, layer.kept_nulls)?;
    for (subchart, Import { child, parent }) in imports {
        let Some(source) = table(&merged, &format!("{subchart}.{child}")) else { continue };
        let keys = parent.rsplit('.').filter(|_| parent != ".");
        let placed = keys.take(super::MAX_DEPTH).fold(source, |inner, key| [(key, inner.into())].into_iter().collect());
        fill(&imported, &placed, layer.kept_nulls);
        // Imports share their maps with the subchart's values, so importing one map into itself makes a cycle.
        if Budget::new(Limits::default()).admit(&imported.clone().into()).is_err() {
            return Err(Error::invalid(format!("import-values of {subchart} puts {child} inside itself")));
        }
    }
    let defaults = merged.deep_copy();
    fill(&defaults, &imported, layer.kept_nulls);
    Ok(defaults)
}

/// Maps with no null inside are shared with the original. Lists keep their nulls.
fn without_nulls(defaults: &Map) -> Map {
    let (entries, mut kept, mut is_same) = (defaults.entries(), Vec::new(), true);
    for (key, value) in entries.iter() {
        match value {
            Value::Nil => is_same = false,
            Value::Map(inner) => {
                let cleaned = without_nulls(inner);
                is_same &= cleaned.ptr_eq(inner);
                kept.push((key, cleaned.into()));
            }
            _ => kept.push((key, value.clone())),
        }
    }
    if is_same { defaults.clone() } else { kept.into_iter().collect() }
}

fn fill(values: &Map, defaults: &Map, nulls: Nulls) {
    if nulls == Nulls::Spread {
        for (key, _) in values.entries().iter().filter(|(_, value)| value.is_nil()) {
            defaults.insert(key, Value::Nil);
        }
    }
    for (key, default) in defaults.entries().iter() {
        fill_key(values, key, default, nulls, nulls);
    }
}

fn fill_key(values: &Map, key: &Str, default: &Value, nulls: Nulls, nulls_below: Nulls) {
    match (values.get(key), default) {
        (None, _) => drop(values.insert(key, default.clone())),
        (Some(Value::Nil), _) if nulls == Nulls::Delete => drop(values.remove(key)),
        (Some(Value::Map(inner)), Value::Map(defaults)) => fill(&inner, defaults, nulls_below),
        _ => {}
    }
}

/// The parent's globals win over the subchart's, except where only one of the two has a map.
fn pass_globals(parent: &Map, child: &Map, nulls: Nulls) {
    let globals = |values: &Map| values.get(GLOBAL).map_or_else(|| Some(Map::new()), |value| value.as_map().cloned());
    let (Some(given), Some(own)) = (globals(parent), globals(child)) else { return };
    for (key, value) in given.entries().iter() {
        let passed = match (value, own.get(key)) {
            (Value::Map(map), None) => map.shallow_copy().into(),
            (Value::Map(map), Some(Value::Map(weaker))) => {
                let copy = map.shallow_copy();
                fill(&copy, &weaker, nulls);
                copy.into()
            }
            (Value::Map(_), Some(_)) | (_, Some(Value::Map(_))) => continue,
            _ => value.clone(),
        };
        own.insert(key, passed);
    }
    child.insert(GLOBAL, own);
}
