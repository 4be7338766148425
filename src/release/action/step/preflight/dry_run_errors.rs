//! Decides which errors of a dry run the real run would not get. A dry run creates nothing, so it fails on any object
//! that needs another one of the same release. This is pure.

use crate::cluster::ErrorResponse;
use crate::manifest::Object;
use crate::release::operation::PendingOperation;

/// The kinds that the server checks for when it admits a Pod.
const POD_DEPENDENCIES: [&str; 3] = ["ServiceAccount", "PriorityClass", "RuntimeClass"];

pub struct Rejection<'a> {
    pub object: &'a Object,
    pub response: &'a ErrorResponse,
    pub is_kind_served: bool,
}

pub fn is_expected_dry_run_error(rejection: &Rejection, operation: &PendingOperation) -> bool {
    let Rejection { object, response, is_kind_served } = rejection;
    let objects =
        operation.objects.iter().map(|object| (object.document.kind.as_str(), object.reference.name.as_str()));
    let hooks = operation.record.content().hooks.iter().map(|hook| (hook.kind.as_str(), hook.name.as_str()));
    let mut to_be_created = objects.chain(hooks);
    match (response.code, response.details_kind.as_str()) {
        (404, "namespaces") => to_be_created.any(|(kind, name)| kind == "Namespace" && name == response.details_name),
        // The path itself was not found, as for a kind whose CRD is in the same release.
        (404, "") => !is_kind_served,
        (404, _) => to_be_created.any(|(_, name)| name == response.details_name),
        // A hook may delete an immutable object, or a new CRD may allow a value, unless a real try has shown otherwise.
        (422, _) => {
            let failed_for_real =
                operation.state.failure.as_ref().is_some_and(|failure| failure.involves(&object.reference));
            operation.has_prerequisites && !failed_for_real
        }
        // Admission names the missing object only in its message.
        (403, _) if object.document.kind == "Pod" => {
            response.message.contains("found")
                && to_be_created.any(|(kind, name)| POD_DEPENDENCIES.contains(&kind) && response.message.contains(name))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::release::operation::LiveRevisions;
    use crate::storage::{Failure, FailureCause};
    use crate::testing::{failure, named_object, record};

    fn response(code: u16, details_kind: &str, details_name: &str, message: &str) -> ErrorResponse {
        let [details_kind, details_name, message] = [details_kind, details_name, message].map(str::to_owned);
        ErrorResponse { code, message, details_kind, details_name, retry_after: None }
    }

    fn operation() -> PendingOperation {
        let objects = vec![
            named_object("Namespace", "new"),
            named_object("ServiceAccount", "runner"),
            named_object("Role", "reader"),
        ];
        PendingOperation::new(record("", &[]), objects, LiveRevisions::default())
    }

    #[test]
    fn a_missing_object_is_expected_only_if_the_release_creates_it() {
        let no_account = |name: &str| response(403, "pods", "a", &format!("serviceaccount \"{name}\" not found"));
        let cases = [
            ("its own namespace", "ConfigMap", response(404, "namespaces", "new", ""), true, true),
            ("another namespace", "ConfigMap", response(404, "namespaces", "reader", ""), true, false),
            ("its own kind", "Widget", response(404, "", "", ""), false, true),
            ("a kind that is served", "Widget", response(404, "", "", ""), true, false),
            ("its own role", "RoleBinding", response(404, "roles", "reader", ""), true, true),
            ("another role", "RoleBinding", response(404, "roles", "admin", ""), true, false),
            ("its own service account", "Pod", no_account("runner"), true, true),
            ("another service account", "Pod", no_account("other"), true, false),
            ("a quota", "Pod", response(403, "pods", "runner", "exceeded quota: runner"), true, false),
            ("a server error", "ConfigMap", response(500, "", "", ""), false, false),
        ];
        for (name, kind, response, is_kind_served, expected) in cases {
            let rejection = Rejection { object: &named_object(kind, "a"), response: &response, is_kind_served };
            assert_eq!(is_expected_dry_run_error(&rejection, &operation()), expected, "{name}");
        }
    }

    #[test]
    fn an_invalid_object_is_expected_until_a_real_try_has_failed_on_it() {
        let job = named_object("Job", "a");
        let failed_on = |name| {
            Some(Box::new(Failure {
                objects: Some(vec![named_object("Job", name).id()]),
                ..failure(FailureCause::Rejected, 1)
            }))
        };
        let cases = [
            ("no hook runs first", false, None, false),
            ("a hook runs first", true, None, true),
            ("the real try failed on another object", true, failed_on("b"), true),
            ("the real try failed on this one", true, failed_on("a"), false),
        ];
        for (name, has_prerequisites, failure, expected) in cases {
            let mut operation = PendingOperation { has_prerequisites, ..operation() };
            operation.state.failure = failure;
            let rejection = Rejection { object: &job, response: &response(422, "Job", "a", ""), is_kind_served: true };
            assert_eq!(is_expected_dry_run_error(&rejection, &operation), expected, "{name}");
        }
    }
}
