//! Flags as Go programs take them, for the commands that stand in for one.

use clap::ArgAction;

/// Go's boolean flags may be given a value, as in `--metrics-secure=false`.
pub fn as_in_go(arg: clap::Arg) -> clap::Arg {
    if !matches!(arg.get_action(), ArgAction::SetTrue) {
        return arg;
    }
    let arg = arg.action(ArgAction::Set).num_args(0..=1).require_equals(true).value_name("BOOL");
    arg.default_value("false").default_missing_value("true").hide_default_value(true).value_parser(boolean)
}

fn boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err("it must be true or false"),
    }
}
