//! The warnings that a server sends with its reply to a write, as for Pod Security, a deprecated API or an unknown field.

use std::sync::{Arc, Mutex};

use http::{HeaderMap, header};

use super::ObjectRef;
use crate::sync::lock;

/// Each becomes an Event, and a large chart can get one for every object.
const MAX_WARNINGS: usize = 10;

/// Clones share one list.
#[derive(Clone, Default)]
pub struct Warnings(Arc<Mutex<Vec<String>>>);

impl Warnings {
    pub(super) fn add(&self, object: &ObjectRef, headers: &HeaderMap) {
        let mut warnings = lock(&self.0);
        for value in headers.get_all(header::WARNING) {
            let Some(text) = text_of(&String::from_utf8_lossy(value.as_bytes())) else { continue };
            let warning = format!("{object}: {text}");
            if warnings.len() < MAX_WARNINGS && !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0))
    }
}

/// Kubernetes sends `299 - "text"`. A proxy may add warnings with other codes.
fn text_of(header: &str) -> Option<String> {
    let (_agent, quoted) = header.strip_prefix("299 ")?.split_once(' ')?;
    serde_json::from_str(quoted).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_servers_own_warnings_are_read() {
        let cases = [
            (r#"299 - "unknown field \"spec.a\"""#, Some(r#"unknown field "spec.a""#)),
            (r#"110 proxy "Response is stale""#, None),
            ("299", None),
        ];
        for (header, expected) in cases {
            assert_eq!(text_of(header).as_deref(), expected, "{header}");
        }
    }
}
