//! What the merge needs from a server's OpenAPI: how lists are keyed, and which values the server rewrites.

mod cache;
mod inferred;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::Value;

pub use cache::Schemas;
pub(super) use inferred::from_managed_fields;

use crate::json;

#[derive(Debug, Default)]
pub struct Schema {
    pub(super) shape: Shape,
    /// Setting one member of this union clears the others.
    pub(super) retain_keys: bool,
    /// The server stores a null here. Elsewhere it drops one, or puts a default in its place.
    pub(super) nullable: bool,
    /// The server stores any field that the schema does not name just as it is sent.
    preserves_unknown: bool,
    /// Several managers own fields in it. This stands in for `Shape::Map` where there is no OpenAPI to tell.
    pub(super) is_shared: bool,
}

#[derive(Debug, Default)]
pub(super) enum Shape {
    #[default]
    Unknown,
    Quantity,
    /// `built_in` structs drop unknown fields and empty values. A CRD's may change while we hold its schema.
    Struct {
        fields: Vec<(Box<str>, Arc<Schema>)>,
        built_in: bool,
    },
    Map(Arc<Schema>),
    List {
        item: Arc<Schema>,
        identity: Identity,
    },
}

/// How the items of a list are told apart.
#[derive(Clone, Debug)]
pub(super) enum Identity {
    /// The list is atomic.
    None,
    /// The list is a set of scalars.
    Value,
    /// The items have these keys. Each comes with the value that the server gives it when it is left out.
    Keys(Vec<(String, Value)>),
}

static UNKNOWN: LazyLock<Arc<Schema>> = LazyLock::new(Arc::default);
static PRESERVED: LazyLock<Schema> =
    LazyLock::new(|| Schema { nullable: true, preserves_unknown: true, ..Schema::default() });

impl Schema {
    pub(super) fn field(&self, name: &str) -> Option<&Schema> {
        match &self.shape {
            Shape::Struct { fields, .. } => {
                fields.binary_search_by(|(key, _)| (**key).cmp(name)).ok().map(|at| &*fields[at].1)
            }
            Shape::Map(value) => Some(value),
            _ => None,
        }
    }

    /// The schema of a field, whether or not this one names it.
    pub(super) fn child(&self, name: &str) -> &Schema {
        self.field(name).unwrap_or_else(|| self.unnamed_child())
    }

    pub(super) fn item(&self) -> &Schema {
        match &self.shape {
            Shape::List { item, .. } => item,
            _ => self.unnamed_child(),
        }
    }

    pub(super) fn is_known(&self) -> bool {
        !matches!(self.shape, Shape::Unknown)
    }

    fn unnamed_child(&self) -> &'static Schema {
        if self.preserves_unknown { &PRESERVED } else { &UNKNOWN }
    }
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub(super) struct Document {
    components: Components,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Components {
    schemas: BTreeMap<String, Node>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Node {
    #[serde(rename = "$ref")]
    reference: Option<Box<str>>,
    all_of: Vec<Node>,
    properties: BTreeMap<Box<str>, Box<Node>>,
    additional_properties: Option<Box<Values>>,
    items: Option<Box<Node>>,
    default: Value,
    nullable: bool,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    preserves_unknown: bool,
    #[serde(rename = "x-kubernetes-list-type")]
    list_type: Box<str>,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    list_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-patch-merge-key")]
    merge_key: Option<String>,
    #[serde(rename = "x-kubernetes-patch-strategy")]
    strategy: Box<str>,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Values {
    Typed(Box<Node>),
    Any(serde::de::IgnoredAny),
}

struct Compiler<'a> {
    nodes: &'a BTreeMap<String, Node>,
    done: HashMap<(&'a str, bool), Arc<Schema>>,
}

impl Document {
    /// The schema of each kind, and whether all are built in.
    pub(super) fn compile(&self, api_version: &str) -> (HashMap<String, Arc<Schema>>, bool) {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let mut compiler = Compiler { nodes: &self.components.schemas, done: HashMap::new() };
        let mut kinds = HashMap::new();
        let mut all_built_in = true;
        for (name, node) in &self.components.schemas {
            // Types such as DeleteOptions name every group.
            if let [kind] = node.kinds.as_slice()
                && kind["group"] == group
                && kind["version"] == version
            {
                all_built_in &= is_built_in(name);
                kinds.insert(json::text(&kind["kind"]).to_owned(), compiler.named(name, false));
            }
        }
        let built_in = all_built_in && !kinds.is_empty();
        (kinds, built_in)
    }
}

fn is_built_in(name: &str) -> bool {
    let packages = ["api.", "apimachinery.", "apiextensions-apiserver.", "kube-aggregator."];
    name.strip_prefix("io.k8s.").is_some_and(|rest| packages.iter().any(|package| rest.starts_with(package)))
}

impl Node {
    fn target(&self) -> Option<&str> {
        let reference = self.reference.as_ref().or_else(|| self.all_of.first()?.reference.as_ref())?;
        reference.rsplit('/').next()
    }
}

impl<'a> Compiler<'a> {
    fn named(&mut self, name: &'a str, retain_keys: bool) -> Arc<Schema> {
        if let Some(schema) = self.done.get(&(name, retain_keys)) {
            return schema.clone();
        }
        // A type that holds itself, as a CRD's schema does, is unknown from the second level down.
        self.done.insert((name, retain_keys), UNKNOWN.clone());
        let schema = match self.nodes.get(name) {
            _ if name.ends_with(".resource.Quantity") => {
                Arc::new(Schema { shape: Shape::Quantity, ..Schema::default() })
            }
            Some(node) => self.compile(node, is_built_in(name), retain_keys),
            None => UNKNOWN.clone(),
        };
        self.done.insert((name, retain_keys), schema.clone());
        schema
    }

    fn compile(&mut self, node: &'a Node, built_in: bool, retain_keys: bool) -> Arc<Schema> {
        let retain_keys = retain_keys || node.strategy.contains("retainKeys");
        if let Some(name) = node.target() {
            // These are unions like a Deployment's strategy, but lack `retainKeys`. The server rejects a leftover member.
            return self.named(name, retain_keys || name.ends_with("SetUpdateStrategy"));
        }
        let shape = if let Some(item) = &node.items {
            Shape::List { identity: self.identity(node, item), item: self.compile(item, built_in, retain_keys) }
        } else if !node.properties.is_empty() {
            let fields =
                node.properties.iter().map(|(name, field)| (name.clone(), self.compile(field, built_in, false)));
            Shape::Struct { fields: fields.collect(), built_in }
        } else if let Some(Values::Typed(value)) = node.additional_properties.as_deref() {
            Shape::Map(self.compile(value, built_in, false))
        } else if node.nullable || node.preserves_unknown {
            Shape::Unknown
        } else {
            return UNKNOWN.clone();
        };
        let Node { nullable, preserves_unknown, .. } = *node;
        Arc::new(Schema { shape, retain_keys, nullable, preserves_unknown, is_shared: false })
    }

    fn identity(&self, list: &Node, item: &Node) -> Identity {
        let item = item.target().and_then(|name| self.nodes.get(name)).unwrap_or(item);
        let keys = if list.list_keys.is_empty() { list.merge_key.as_slice() } else { &list.list_keys };
        let with_default = |key: &String| {
            (key.clone(), item.properties.get(key.as_str()).map(|field| field.default.clone()).unwrap_or_default())
        };
        match keys {
            [] if &*list.list_type == "set" || list.strategy.contains("merge") => Identity::Value,
            [] => Identity::None,
            keys => Identity::Keys(keys.iter().map(with_default).collect()),
        }
    }
}
