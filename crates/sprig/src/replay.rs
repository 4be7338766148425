//! Lets the host repeat the result of a random function, so that a later render can have the same passwords.

use go_template::{Error, Evaluator, RandomCall, Value, fmt};

/// Returns the result that the host recalls for this call, or else that of `generate`.
///
/// The host's memory may have been tampered with, and its text ends up in YAML. So a recalled result is used only if
/// `could_return` says that `generate` might have given it.
pub(crate) fn draw(
    evaluator: &Evaluator<'_>,
    function: &'static str,
    args: &[Value],
    could_return: impl FnOnce(&str) -> bool,
    generate: impl FnOnce() -> Result<String, Error>,
) -> Result<String, Error> {
    let mut arguments = Vec::new();
    for arg in args {
        arguments.extend_from_slice(&fmt::to_str(arg, evaluator.budget())?);
        arguments.push(0);
    }
    let site = evaluator.call_site();
    evaluator.budget().spend(site.len() / 32)?;
    let call = RandomCall { function, arguments: &arguments, site: &site };
    let result = match evaluator.host().recall(&call) {
        Some(recalled) if could_return(&recalled) => recalled,
        _ => generate()?,
    };
    evaluator.host().remember(&call, &result);
    Ok(result)
}
