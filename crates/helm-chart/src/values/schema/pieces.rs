//! Cuts a large schema into pieces that are compiled one by one.
//!
//! `boon` searches a list of all that one call compiles for each subschema, which takes quadratic time. What earlier
//! calls compiled it finds in a map. But each call also compiles the document's root, and all that the root leads to, so
//! the root's keywords first move into a definition, and references to them follow.

use std::collections::HashMap;
use std::fmt::Write;

use serde_json::{Map, Value};

/// The name of that definition.
const BODY: &str = "--body--";

/// About how many subschemas one call compiles.
const PIECE_SIZE: usize = 48;

/// Pieces are only a matter of speed, so a longer chain of references is left to `boon`.
const MAX_DEPTH: usize = 256;

/// Rearranges `document`, and gives the URL fragments to compile in turn. The last one means what the root meant.
/// Gives none, and changes nothing, if a reference might then lead elsewhere.
pub(super) fn cut(document: &mut Value) -> Vec<String> {
    if !references_can_follow(document) || move_root(document).is_none() {
        return Vec::new();
    }
    for_each_schema(document, &mut |keywords| {
        if let Some(Value::String(target)) = keywords.get_mut("$ref")
            && leads_into_body(target)
        {
            *target = format!("#/definitions/{BODY}{}", &target[1..]);
        }
    });
    let mut cutter = Cutter { document, followed: HashMap::new(), pieces: Vec::new() };
    let mut path = vec![Step::Key("definitions"), Step::Key(BODY)];
    cutter.visit(&document["definitions"][BODY], &mut path, 0);
    cutter.pieces.push(fragment(&path));
    cutter.pieces
}

/// Whether every reference either keeps its target when the root's keywords move, or is a plain pointer from the root.
fn references_can_follow(document: &mut Value) -> bool {
    let address = |keywords: &Map<String, Value>| {
        let id = keywords.get("$id").or(keywords.get("id")).and_then(Value::as_str);
        id.filter(|id| !id.starts_with('#')).map(|id| id.split('#').next().unwrap_or_default().to_lowercase())
    };
    let own_address = document.as_object().and_then(address);
    let (mut addresses, mut must_follow, mut is_plain) = (0, false, true);
    for_each_schema(document, &mut |keywords| {
        addresses += usize::from(address(keywords).is_some());
        is_plain &= !keywords.contains_key("$dynamicRef") && !keywords.contains_key("$recursiveRef");
        let Some(target) = keywords.get("$ref").and_then(Value::as_str) else { return };
        must_follow |= leads_into_body(target);
        let is_remote = target.starts_with("http://") || target.starts_with("https://");
        // A document that has an address can refer to itself by that.
        let is_own = own_address.as_ref().is_some_and(|own| target.to_lowercase().starts_with(own));
        is_plain &= target == "#" || target.starts_with("#/") || (is_remote && !is_own);
    });
    // Below a subschema with an address of its own, a pointer starts from that subschema.
    is_plain && !(must_follow && addresses > usize::from(own_address.is_some()))
}

fn leads_into_body(target: &str) -> bool {
    let first_key = target.strip_prefix("#/").and_then(|pointer| pointer.split('/').next());
    target == "#" || first_key.is_some_and(|key| !stays_in_root(&key.replace("%24", "$")))
}

fn stays_in_root(keyword: &str) -> bool {
    matches!(keyword, "definitions" | "id") || (keyword.starts_with('$') && keyword != "$ref")
}

/// Visits every object that may be a schema. A reference can make one of the value of an unknown keyword.
fn for_each_schema(value: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    let keywords = match value {
        Value::Object(keywords) => keywords,
        Value::Array(items) => return items.iter_mut().for_each(|item| for_each_schema(item, visit)),
        _ => return,
    };
    visit(keywords);
    for (keyword, member) in keywords {
        match (keyword.as_str(), member) {
            ("const" | "enum", _) => {}
            (
                "properties" | "patternProperties" | "definitions" | "$defs" | "dependencies" | "dependentSchemas",
                Value::Object(schemas),
            ) => schemas.values_mut().for_each(|schema| for_each_schema(schema, visit)),
            (_, member) => for_each_schema(member, visit),
        }
    }
}

fn move_root(document: &mut Value) -> Option<()> {
    let root = document.as_object_mut()?;
    if root.get("definitions").is_some_and(|all| !all.is_object() || all.get(BODY).is_some()) {
        return None;
    }
    let body: Map<_, _>;
    (*root, body) = std::mem::take(root).into_iter().partition(|(keyword, _)| stays_in_root(keyword));
    let definitions = root.entry("definitions").or_insert_with(|| Map::new().into());
    definitions.as_object_mut()?.insert(BODY.to_owned(), body.into());
    Some(())
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
    /// A whole pointer, as a reference spells it.
    Pointer(&'a str),
}

struct Cutter<'a> {
    document: &'a Value,
    /// For each reference that has been followed, whether it leads to a cycle. One that is still being followed does.
    followed: HashMap<&'a str, bool>,
    pieces: Vec<String>,
}

/// What is left to be compiled with a schema, once the pieces below it have been.
struct Rest {
    size: usize,
    /// Compiling any part of a cycle compiles all of it, so such a schema is left for the last piece.
    leads_to_cycle: bool,
}

impl<'a> Cutter<'a> {
    /// Notes the pieces below `schema`.
    fn visit(&mut self, schema: &'a Value, path: &mut Vec<Step<'a>>, depth: usize) -> Rest {
        let mut rest = Rest { size: 1, leads_to_cycle: false };
        let Some(members) = schema.as_object().filter(|_| depth < MAX_DEPTH) else { return rest };
        for (keyword, member) in members {
            path.push(Step::Key(keyword));
            match (keyword.as_str(), member) {
                ("properties" | "patternProperties", Value::Object(schemas)) => {
                    for (name, schema) in schemas {
                        path.push(Step::Key(name));
                        self.add(&mut rest, schema, path, depth);
                        path.pop();
                    }
                }
                ("allOf" | "anyOf" | "oneOf", Value::Array(schemas)) => {
                    for (index, schema) in schemas.iter().enumerate() {
                        path.push(Step::Index(index));
                        self.add(&mut rest, schema, path, depth);
                        path.pop();
                    }
                }
                ("items" | "additionalProperties" | "not" | "if" | "then" | "else", Value::Object(_)) => {
                    self.add(&mut rest, member, path, depth);
                }
                ("$ref", Value::String(target)) => {
                    if let Some(pointer) = target.strip_prefix('#') {
                        self.follow(&mut rest, pointer, depth);
                    }
                }
                _ => {}
            }
            path.pop();
        }
        rest
    }

    fn follow(&mut self, parent: &mut Rest, pointer: &'a str, depth: usize) {
        if let Some(leads_to_cycle) = self.followed.get(pointer) {
            parent.leads_to_cycle |= leads_to_cycle;
        } else if let Some(schema) = self.document.pointer(pointer) {
            self.followed.insert(pointer, true);
            let leads_to_cycle = self.add(parent, schema, &mut vec![Step::Pointer(pointer)], depth);
            self.followed.insert(pointer, leads_to_cycle);
        }
    }

    /// Counts `schema` toward its parent if it fits, and makes it a piece if not. Says whether it leads to a cycle.
    fn add(&mut self, parent: &mut Rest, schema: &'a Value, path: &mut Vec<Step<'a>>, depth: usize) -> bool {
        let own = self.visit(schema, path, depth + 1);
        if own.leads_to_cycle || parent.size + own.size <= PIECE_SIZE {
            parent.size += own.size;
        } else {
            self.pieces.push(fragment(path));
        }
        parent.leads_to_cycle |= own.leads_to_cycle;
        own.leads_to_cycle
    }
}

/// A JSON pointer, escaped for a URL.
fn fragment(path: &[Step]) -> String {
    let mut fragment = String::from("#");
    for step in path {
        // Writing to a string cannot fail.
        let _ = match *step {
            Step::Pointer(pointer) => fragment.write_str(pointer),
            Step::Index(index) => write!(fragment, "/{index}"),
            Step::Key(key) => fragment.write_char('/').and(key.bytes().try_for_each(|byte| match byte {
                b'~' => fragment.write_str("~0"),
                b'/' => fragment.write_str("~1"),
                b'-' | b'_' | b'.' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => fragment.write_char(byte.into()),
                _ => write!(fragment, "%{byte:02X}"),
            })),
        };
    }
    fragment
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::validator::{Order, Soundness, Validator};
    use super::*;

    const NAMES: [&str; 4] = ["plain", "a/b~c", "50% #é?", ""];

    /// Levels of objects, which end in `leaf`.
    fn tree(levels: usize, leaf: &Value) -> Value {
        let Some(below) = levels.checked_sub(1) else { return leaf.clone() };
        let properties: Map<_, _> = NAMES.iter().map(|&name| (name.to_owned(), tree(below, leaf))).collect();
        json!({"anyOf": [{"type": "null"}, {"properties": properties, "additionalProperties": false}]})
    }

    fn violations(document: &Value, order: Order, values: &Value) -> Vec<(String, String)> {
        let found = Validator::build(document.clone(), Soundness::Unknown, order, &Default::default())
            .unwrap()
            .violations("chart", values);
        found.into_iter().map(|violation| (violation.pointer, violation.problem)).collect()
    }

    #[test]
    fn pieces_judge_as_the_whole_does() {
        let drafts = ["draft-04/schema#", "draft-07/schema#", "draft/2019-09/schema", "draft/2020-12/schema"];
        for (draft, folder) in drafts.into_iter().flat_map(|draft| [(draft, "definitions"), (draft, "$defs")]) {
            let scheme = if draft.ends_with('#') { "http" } else { "https" };
            let mut document = tree(3, &json!({"$ref": format!("#/{folder}/inner")}));
            document["$schema"] = format!("{scheme}://json-schema.org/{draft}").into();
            document["required"] = json!(["plain"]);
            let port = json!({"type": "integer", "maximum": 65535});
            document[folder] = json!({"port": port, "inner": tree(2, &json!({"$ref": format!("#/{folder}/port")}))});
            assert!(cut(&mut document.clone()).len() > 4);

            let path = ["", "a/b~c", "50% #é?", "", "plain"];
            let nested = |leaf| path.into_iter().fold(leaf, |inner, name| json!({name: inner}));
            for (values, is_valid) in [(nested(json!(80)), true), (nested(json!(1e6)), false), (json!({}), false)] {
                let whole = violations(&document, Order::Whole, &values);
                assert_eq!(whole.is_empty(), is_valid, "{draft} {values}");
                assert_eq!(violations(&document, Order::InPieces, &values), whole, "{draft} {values}");
            }
        }
    }

    #[test]
    fn no_piece_grows_with_the_schema() {
        let properties: Map<_, _> = (0..1000).map(|index| (format!("p{index}"), json!({"type": "string"}))).collect();
        assert_eq!(cut(&mut json!({"properties": properties})).len(), 1000 - (PIECE_SIZE - 1) + 1);
    }

    #[test]
    fn references_follow_the_keywords_that_move() {
        let mut properties: Map<_, _> =
            (0..1000).map(|index| (format!("p{index}"), json!({"$ref": "#/properties/enum"}))).collect();
        properties.insert("enum".into(), json!({"$ref": "#/unknown/port"}));
        properties.insert("again".into(), json!({"$ref": "#"}));
        properties.insert("data".into(), json!({"const": {"$ref": "#"}}));
        let document = json!({"properties": properties, "unknown": {"port": {"type": "integer"}}});

        let pieces = cut(&mut document.clone());
        assert!(pieces.len() > 1000 - PIECE_SIZE);
        assert!(!pieces.iter().any(|piece| piece.ends_with("again")));
        for (values, is_valid) in [
            (json!({"p7": 1, "again": {"p8": 2}, "data": {"$ref": "#"}}), true),
            (json!({"p7": "x"}), false),
            (json!({"again": {"again": {"p8": "x"}}}), false),
        ] {
            let whole = violations(&document, Order::Whole, &values);
            assert_eq!(whole.is_empty(), is_valid, "{values}");
            assert_eq!(violations(&document, Order::InPieces, &values), whole, "{values}");
        }
    }

    #[test]
    fn a_root_stays_if_references_could_not_follow_it() {
        for document in [
            json!({"items": {"$id": "inner", "not": {"$ref": "#/items"}, "items": {}}}),
            json!({"items": {"$ref": "#node"}, "$anchor": "node"}),
            json!({"items": {"$ref": "https://example.com/s#/not"}, "not": {}, "$id": "https://example.com/s"}),
            json!({"items": {"$dynamicRef": "#node"}, "$dynamicAnchor": "node"}),
            json!({"definitions": {BODY: {}}}),
            json!(true),
        ] {
            let mut after = document.clone();
            assert!(cut(&mut after).is_empty(), "{document}");
            assert_eq!(after, document);
        }
    }

    #[test]
    fn faults_are_named_where_the_author_wrote_them() {
        let text = json!({"properties": {"a": {"type": 1}}}).to_string();
        let error = Validator::compile("values.schema.json", text.as_bytes(), Soundness::Unknown, &Default::default())
            .err()
            .unwrap()
            .to_string();
        assert!(error.contains("/properties/a/type") && !error.contains(BODY), "{error}");
    }
}
