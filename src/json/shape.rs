//! Tells from JSON text what its tree would cost, before anything is allocated.

/// A map that is not empty has a B-tree node with room for eleven entries.
const MAP: usize = 656;
/// A list that is not empty has room for four items.
const LIST: usize = 144;
/// Each further entry or item, with the room that its container keeps free.
const ENTRY: usize = 80;
/// The allocator's header and rounding.
const STRING: usize = 24;
/// A struct takes its whole size even if its JSON is `{}`.
const STRUCT: usize = 512;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// The bytes that the text takes as a `serde_json::Value`.
    pub tree_size: usize,
    /// How deeply maps and lists are nested.
    pub depth: usize,
    empty_maps: usize,
}

pub fn tree_size(json: impl AsRef<[u8]>) -> usize {
    Shape::of(json.as_ref()).tree_size
}

/// The most that the text takes when it is decoded into structs.
pub fn struct_size(json: impl AsRef<[u8]>) -> usize {
    let shape = Shape::of(json.as_ref());
    shape.tree_size + STRUCT * shape.empty_maps
}

impl Shape {
    pub fn of(json: &[u8]) -> Self {
        let mut shape = Self::default();
        let mut depth = 0;
        let mut at = 0;
        while let Some(byte) = json.get(at) {
            at += 1;
            match byte {
                b'"' => {
                    let length = string_length(&json[at..]);
                    shape.tree_size += STRING + length;
                    at += length + 1;
                }
                b'{' | b'[' => {
                    depth += 1;
                    shape.depth = shape.depth.max(depth);
                    match (byte, json.get(at)) {
                        (b'{', Some(b'}')) => shape.empty_maps += 1,
                        (b'{', _) => shape.tree_size += MAP,
                        (_, Some(b']')) => {}
                        _ => shape.tree_size += LIST,
                    }
                }
                b'}' | b']' => depth = depth.saturating_sub(1),
                b',' => shape.tree_size += ENTRY,
                _ => {}
            }
        }
        shape
    }
}

/// The bytes before the closing quote.
fn string_length(text: &[u8]) -> usize {
    let mut at = 0;
    while let Some(found) = text.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if text[at + found] == b'"' {
            return at + found;
        }
        at += found + 2;
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn containers_count_only_outside_strings() {
        let cases = [
            ("7", 0, 0, 0),
            (r#""{}""#, STRING + 2, 0, 0),
            ("{}", 0, 1, 1),
            (r#""{[,\"\\""#, STRING + 7, 0, 0),
            (r#"[{"a":0},{"a":[]}]"#, LIST + ENTRY + 2 * (MAP + STRING + 1), 3, 0),
            (r#"["cut\"#, LIST + STRING + 4, 1, 0),
        ];
        for (json, tree_size, depth, empty_maps) in cases {
            assert_eq!(Shape::of(json.as_bytes()), Shape { tree_size, depth, empty_maps }, "{json}");
        }
    }
}
