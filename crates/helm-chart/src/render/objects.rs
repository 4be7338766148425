//! `.Chart`, `.Release` and `.Values` with the types, fields and methods that they have in Go.

use std::sync::Arc;

use go_template::{Args, Element, Error, Evaluator, Function, Json, List, Map, Object, Param, Str, Type, Value};

use super::Release;
use crate::functions::yaml_document;
use crate::package::Metadata;
use crate::version::{ChartObject, GoPackage};
use crate::{Dependency, HelmVersion, values};

static CHARTUTIL_VALUES: Type = Type { name: "chartutil.Values", element: Element::Any, methods: VALUES_METHODS };
static COMMON_VALUES: Type = Type { name: "common.Values", element: Element::Any, methods: VALUES_METHODS };
static VALUES_METHODS: &[Function] = &[
    Function::new("AsMap", &[], |_, args| {
        Ok(if args.map(0).is_empty() { Map::new() } else { args.map(0).with_type(&Type::MAP) }.into())
    }),
    Function::new("PathValue", &[Param::String], path_value),
    Function::new("Table", &[Param::String], table),
    Function::new("YAML", &[], |evaluator, args| match yaml_document(&args[0], evaluator.budget())? {
        Some(text) => Ok(text.into()),
        None => Err(Error::new("the values cannot be written as YAML")),
    }),
];

static MAINTAINERS: Type = Type::plain("[]*chart.Maintainer", Element::Other);
static DEPENDENCIES: Type = Type::plain("[]*chart.Dependency", Element::Other);

/// The Go type of `.Values`, `.Template` and the dot.
pub(super) fn values_type(helm: HelmVersion) -> &'static Type {
    match helm.behaviour().go_package {
        GoPackage::Chartutil => &CHARTUTIL_VALUES,
        GoPackage::Common => &COMMON_VALUES,
    }
}

fn path_value(_: &mut Evaluator, args: Args) -> Result<Value, Error> {
    let path = args.str(1).to_string_lossy();
    values::leaf(args.map(0), &path).ok_or_else(|| Error::new(format!("{path:?} is not a value")))
}

fn table(_: &mut Evaluator, args: Args) -> Result<Value, Error> {
    let path = args.str(1).to_string_lossy();
    let found = values::table(args.map(0), &path).ok_or_else(|| Error::new(format!("{path:?} is not a table")))?;
    Ok(found.with_type(args.map(0).ty()).into())
}

pub(super) fn release(release: &Release) -> Value {
    let entries = [
        ("IsInstall", release.is_install.into()),
        ("IsUpgrade", (!release.is_install).into()),
        ("Name", release.name.as_str().into()),
        ("Namespace", release.namespace.as_str().into()),
        ("Revision", Value::Int(release.revision.into())),
        ("Service", "Helm".into()),
    ];
    entries.into_iter().collect::<Map>().into()
}

pub(super) fn template(path: &str, base_path: &Str, helm: HelmVersion) -> Map {
    [("BasePath", base_path.into()), ("Name", path.into())].into_iter().collect::<Map>().with_type(values_type(helm))
}

/// A struct of plain data.
#[derive(Debug)]
pub(super) struct Struct {
    pub(super) type_name: &'static str,
    pub(super) fields: Vec<Field>,
}

/// The name in Go, the name in JSON, and the value.
type Field = (&'static str, &'static str, Value);

impl Object for Struct {
    fn type_name(&self) -> &'static str {
        self.type_name
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        self.fields.iter().map(|(name, _, value)| (*name, value.clone())).collect()
    }

    fn field(&self, wanted: &str) -> Option<Value> {
        self.fields.iter().find(|(name, ..)| *name == wanted).map(|(.., value)| value.clone())
    }

    fn json(&self) -> Json {
        let kept = self.fields.iter().filter(|(_, key, value)| value.is_true() || *key == "repository");
        Json::Fields(kept.map(|(_, key, value)| (*key, value.clone())).collect())
    }
}

/// `.Chart`, which embeds the metadata.
#[derive(Debug)]
struct Chart {
    metadata: Arc<Struct>,
    is_root: bool,
}

impl Object for Chart {
    fn type_name(&self) -> &'static str {
        "struct { chart.Metadata; IsRoot bool }"
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        vec![("Metadata", Value::Object(self.metadata.clone())), ("IsRoot", self.is_root.into())]
    }

    fn field(&self, name: &str) -> Option<Value> {
        self.metadata.field(name).or_else(|| self.fields().into_iter().find(|(field, _)| *field == name).map(|it| it.1))
    }

    fn json(&self) -> Json {
        let mut json = self.metadata.json();
        if let Json::Fields(fields) = &mut json {
            fields.push(("IsRoot", self.is_root.into()));
        }
        json
    }
}

pub(super) fn chart(metadata: &Metadata, is_root: bool, helm: HelmVersion) -> Value {
    let metadata = metadata_struct(metadata);
    match helm.behaviour().chart_object {
        ChartObject::Struct => Value::object(Chart { metadata: Arc::new(metadata), is_root }),
        ChartObject::Map => {
            let chart = as_map(&metadata);
            chart.insert("IsRoot", is_root);
            chart.into()
        }
    }
}

/// A struct as Helm's `structToMap` converts it: every list becomes a plain one, and is never nil.
fn as_map(object: &dyn Object) -> Map {
    fn convert(value: &Value) -> Value {
        match value {
            Value::Object(object) => as_map(&**object).into(),
            Value::List(items) => items.iter().map(convert).collect::<List>().into(),
            other => other.clone(),
        }
    }
    object.fields().iter().map(|(name, value)| (*name, convert(value))).collect()
}

pub(super) fn metadata(metadata: &Metadata) -> Value {
    Value::object(metadata_struct(metadata))
}

fn metadata_struct(metadata: &Metadata) -> Struct {
    let maintainers = list(&MAINTAINERS, metadata.maintainers.as_deref(), |it| {
        let fields =
            vec![("Name", "name", text(&it.name)), ("Email", "email", text(&it.email)), ("URL", "url", text(&it.url))];
        Value::object(Struct { type_name: "*chart.Maintainer", fields })
    });
    let annotations = match &metadata.annotations {
        Some(entries) => string_map(entries.iter().map(|(key, value)| (key.as_str(), value.as_str()))),
        None => Map::nil(&Type::STRING_MAP).into(),
    };
    let fields = vec![
        ("Name", "name", text(&metadata.name)),
        ("Home", "home", text(&metadata.home)),
        ("Sources", "sources", strings(metadata.sources.as_deref())),
        ("Version", "version", text(&metadata.version)),
        ("Description", "description", text(&metadata.description)),
        ("Keywords", "keywords", strings(metadata.keywords.as_deref())),
        ("Maintainers", "maintainers", maintainers),
        ("Icon", "icon", text(&metadata.icon)),
        ("APIVersion", "apiVersion", text(&metadata.api_version)),
        ("Condition", "condition", text(&metadata.condition)),
        ("Tags", "tags", text(&metadata.tags)),
        ("AppVersion", "appVersion", text(&metadata.app_version)),
        ("Deprecated", "deprecated", metadata.deprecated.into()),
        ("Annotations", "annotations", annotations),
        ("KubeVersion", "kubeVersion", text(&metadata.kube_version)),
        ("Dependencies", "dependencies", list(&DEPENDENCIES, metadata.dependencies.as_deref(), dependency)),
        ("Type", "type", text(&metadata.chart_type)),
    ];
    Struct { type_name: "chart.Metadata", fields }
}

fn dependency(dependency: &Dependency) -> Value {
    let imports = list(&Type::LIST, unless_empty(&dependency.imports), |import| {
        string_map([("child", import.child.as_str()), ("parent", import.parent.as_str())].into_iter())
    });
    let fields = vec![
        ("Name", "name", text(&dependency.name)),
        ("Version", "version", text(&dependency.version)),
        ("Repository", "repository", text(&dependency.repository)),
        ("Condition", "condition", text(&dependency.condition)),
        ("Tags", "tags", strings(unless_empty(&dependency.tags))),
        ("Enabled", "enabled", dependency.enabled.into()),
        ("ImportValues", "import-values", imports),
        ("Alias", "alias", text(&dependency.alias)),
    ];
    Value::object(Struct { type_name: "*chart.Dependency", fields })
}

fn text(text: &str) -> Value {
    text.into()
}

fn unless_empty<T>(items: &[T]) -> Option<&[T]> {
    (!items.is_empty()).then_some(items)
}

fn list<T>(ty: &'static Type, items: Option<&[T]>, convert: impl Fn(&T) -> Value) -> Value {
    items.map_or_else(|| List::nil(ty), |items| List::typed(ty, items.iter().map(convert).collect())).into()
}

fn strings(items: Option<&[String]>) -> Value {
    list(&Type::STRINGS, items, |item| text(item))
}

fn string_map<'a>(entries: impl Iterator<Item = (&'a str, &'a str)>) -> Value {
    entries.map(|(key, value)| (key, text(value))).collect::<Map>().with_type(&Type::STRING_MAP).into()
}
