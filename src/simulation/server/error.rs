//! The ways in which the server refuses a request, with the `Status` that a real one sends for each.

use serde_json::{Value, json};

use super::kinds::Key;

#[derive(Debug)]
pub enum Refusal {
    NotFound(Key),
    /// Unlike `NotFound`, this says nothing about any object.
    UnservedPath,
    AlreadyExists(Key),
    Conflict(Key),
    Invalid(Key, &'static str),
    /// The resource version of a watch is too old.
    Expired,
    TooManyRequests,
    Internal,
    Unavailable,
}

impl Refusal {
    pub fn code(&self) -> u16 {
        match self {
            Self::NotFound(_) | Self::UnservedPath => 404,
            Self::AlreadyExists(_) | Self::Conflict(_) => 409,
            Self::Expired => 410,
            Self::Invalid(..) => 422,
            Self::TooManyRequests => 429,
            Self::Internal => 500,
            Self::Unavailable => 503,
        }
    }

    pub fn status(&self) -> Value {
        let (reason, message) = self.explain();
        json!({
            "kind": "Status", "apiVersion": "v1", "status": "Failure",
            "code": self.code(), "reason": reason, "message": message, "details": self.details(),
        })
    }

    fn explain(&self) -> (&'static str, String) {
        let about = |key: &Key, what: &str| format!("{} {:?} {what}", key.kind.plural(), key.name);
        match self {
            Self::NotFound(key) => ("NotFound", about(key, "not found")),
            Self::UnservedPath => ("NotFound", "the server could not find the requested resource".into()),
            Self::AlreadyExists(key) => ("AlreadyExists", about(key, "already exists")),
            Self::Conflict(key) => ("Conflict", about(key, "has been modified")),
            Self::Invalid(key, why) => ("Invalid", format!("{:?} {:?} is invalid: {why}", key.kind, key.name)),
            Self::Expired => ("Expired", "too old resource version".into()),
            Self::TooManyRequests => ("TooManyRequests", "too many requests".into()),
            Self::Internal => ("InternalError", "etcdserver: request timed out".into()),
            Self::Unavailable => ("ServiceUnavailable", "the server is currently unable to handle the request".into()),
        }
    }

    fn details(&self) -> Value {
        match self {
            Self::NotFound(key) | Self::AlreadyExists(key) | Self::Conflict(key) => {
                json!({"name": key.name, "group": key.kind.group(), "kind": key.kind.plural()})
            }
            Self::Invalid(key, why) => {
                let (field, message) = why.split_once(": ").unwrap_or_default();
                let cause = json!({"reason": "FieldValueInvalid", "field": field, "message": message});
                json!({"name": key.name, "group": key.kind.group(), "kind": key.kind.name(), "causes": [cause]})
            }
            _ => json!({}),
        }
    }
}
