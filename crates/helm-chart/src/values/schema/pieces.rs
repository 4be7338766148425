//! Cuts a large schema into pieces that are compiled one by one.
//!
//! `boon` searches a list of all that one call compiles for each subschema, which takes quadratic time. What earlier
//! calls compiled it finds in a map. But each call also compiles the document's root, and all that the root leads to, so
//! the root's keywords first move into a definition.

use std::collections::HashSet;
use std::fmt::Write;

use serde_json::{Map, Value};

/// The name of that definition.
const BODY: &str = "--body--";

/// About how many subschemas one call compiles.
const PIECE_SIZE: usize = 48;

/// Pieces are only a matter of speed, so a longer chain of references is left to `boon`.
const MAX_DEPTH: usize = 256;

/// Rearranges `document`, and gives the URL fragments to compile in turn. The last one means what the root meant.
/// Gives none, and changes nothing, if a reference might lead to a keyword that would move.
pub(super) fn cut(document: &mut Value) -> Vec<String> {
    let has_address = document.get("$id").or(document.get("id")).is_some();
    if !refers_only_to_definitions(document, has_address) || move_root(document).is_none() {
        return Vec::new();
    }
    let mut cutter = Cutter { document, followed: HashSet::new(), pieces: Vec::new() };
    let mut path = vec![Step::Key("definitions"), Step::Key(BODY)];
    cutter.visit(&document["definitions"][BODY], &mut path, 0);
    cutter.pieces.push(fragment(&path));
    cutter.pieces
}

/// A document that has an address can refer to itself by that.
fn refers_only_to_definitions(value: &Value, has_address: bool) -> bool {
    let stays = |target: &str| {
        let is_remote = target.starts_with("http://") || target.starts_with("https://");
        target.starts_with("#/definitions/") || target.starts_with("#/$defs/") || (is_remote && !has_address)
    };
    match value {
        Value::Array(items) => items.iter().all(|item| refers_only_to_definitions(item, has_address)),
        Value::Object(members) => members.iter().all(|(keyword, member)| match (keyword.as_str(), member) {
            ("$ref", Value::String(target)) => stays(target),
            ("$dynamicRef" | "$recursiveRef", _) => false,
            _ => refers_only_to_definitions(member, has_address),
        }),
        _ => true,
    }
}

fn move_root(document: &mut Value) -> Option<()> {
    let root = document.as_object_mut()?;
    if root.get("definitions").is_some_and(|all| !all.is_object() || all.get(BODY).is_some()) {
        return None;
    }
    let stays =
        |keyword: &str| matches!(keyword, "definitions" | "id") || (keyword.starts_with('$') && keyword != "$ref");
    let body: Map<_, _>;
    (*root, body) = std::mem::take(root).into_iter().partition(|(keyword, _)| stays(keyword));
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
    followed: HashSet<&'a str>,
    pieces: Vec<String>,
}

impl<'a> Cutter<'a> {
    /// Notes the pieces below `schema`, and says how many subschemas are left to be compiled with it.
    fn visit(&mut self, schema: &'a Value, path: &mut Vec<Step<'a>>, depth: usize) -> usize {
        let mut size = 1;
        let Some(members) = schema.as_object().filter(|_| depth < MAX_DEPTH) else { return size };
        for (keyword, member) in members {
            path.push(Step::Key(keyword));
            match (keyword.as_str(), member) {
                ("properties" | "patternProperties", Value::Object(schemas)) => {
                    for (name, schema) in schemas {
                        path.push(Step::Key(name));
                        self.add(&mut size, schema, path, depth);
                        path.pop();
                    }
                }
                ("allOf" | "anyOf" | "oneOf", Value::Array(schemas)) => {
                    for (index, schema) in schemas.iter().enumerate() {
                        path.push(Step::Index(index));
                        self.add(&mut size, schema, path, depth);
                        path.pop();
                    }
                }
                ("items" | "additionalProperties", Value::Object(_)) => self.add(&mut size, member, path, depth),
                ("$ref", Value::String(target)) => {
                    if let Some(pointer) = target.strip_prefix('#').filter(|pointer| self.followed.insert(pointer))
                        && let Some(schema) = self.document.pointer(pointer)
                    {
                        self.add(&mut size, schema, &mut vec![Step::Pointer(pointer)], depth);
                    }
                }
                _ => {}
            }
            path.pop();
        }
        size
    }

    /// Counts `schema` toward the `size` of its parent if it fits, and makes it a piece if not.
    fn add(&mut self, size: &mut usize, schema: &'a Value, path: &mut Vec<Step<'a>>, depth: usize) {
        let own = self.visit(schema, path, depth + 1);
        if *size + own <= PIECE_SIZE {
            *size += own;
        } else {
            self.pieces.push(fragment(path));
        }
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

    use super::super::{Order, Schema};
    use super::*;

    const NAMES: [&str; 4] = ["plain", "a/b~c", "50% #é?", ""];

    /// Levels of objects, which end in `leaf`.
    fn tree(levels: usize, leaf: &Value) -> Value {
        let Some(below) = levels.checked_sub(1) else { return leaf.clone() };
        let properties: Map<_, _> = NAMES.iter().map(|&name| (name.to_owned(), tree(below, leaf))).collect();
        json!({"anyOf": [{"type": "null"}, {"properties": properties, "additionalProperties": false}]})
    }

    fn violations(document: &Value, order: Order, values: &Value) -> Vec<(String, String)> {
        let mut found = Vec::new();
        Schema::build(document.clone(), order).unwrap().validate("chart", values, &mut found);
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
    fn a_root_that_may_be_referred_to_stays() {
        for document in [
            json!({"items": {"$ref": "#"}}),
            json!({"items": {"$ref": "#/properties/a"}, "properties": {"a": {}}}),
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
        let error = Schema::compile("values.schema.json", text.as_bytes()).err().unwrap().to_string();
        assert!(error.contains("/properties/a/type") && !error.contains(BODY), "{error}");
    }
}
