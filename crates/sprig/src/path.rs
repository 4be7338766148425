//! Paths with slashes. The `os` forms are the same, as they are for Go on Unix.

use go_template::Param::String;
use go_template::{Args, Evaluator, Function};

use crate::Outcome;

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("base", &[String], base),
    Function::new("osBase", &[String], base),
    Function::new("dir", &[String], dir),
    Function::new("osDir", &[String], dir),
    Function::new("clean", &[String], |ev, args| clean(ev, args.str(0))),
    Function::new("osClean", &[String], |ev, args| clean(ev, args.str(0))),
    Function::new("ext", &[String], extension),
    Function::new("osExt", &[String], extension),
    Function::new("isAbs", &[String], |_, args| Ok(args.str(0).starts_with(b"/").into())),
    Function::new("osIsAbs", &[String], |_, args| Ok(args.str(0).starts_with(b"/").into())),
];

/// Splits after the last slash.
fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1))
}

fn base(_: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let path = args.str(0);
    let fallback = if path.is_empty() { b"." } else { b"/" };
    Ok(path.rsplit(|&byte| byte == b'/').find(|name| !name.is_empty()).unwrap_or(fallback).into())
}

fn dir(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    clean(evaluator, split(args.str(0)).0)
}

fn extension(_: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let name = split(args.str(0)).1;
    Ok(name[memchr::memrchr(b'.', name).unwrap_or(name.len())..].into())
}

fn clean(evaluator: &Evaluator<'_>, path: &[u8]) -> Outcome {
    evaluator.budget().spend(path.len() / 4)?;
    let is_absolute = path.starts_with(b"/");
    // Every name goes in with a slash before it. A relative path loses the first at the end.
    let mut cleaned = Vec::with_capacity(path.len() + 1);
    for name in path.split(|&byte| byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." if is_absolute || !(cleaned.is_empty() || cleaned.ends_with(b"/..")) => {
                cleaned.truncate(memchr::memrchr(b'/', &cleaned).unwrap_or(0));
            }
            _ => {
                cleaned.push(b'/');
                cleaned.extend_from_slice(name);
            }
        }
    }
    Ok(match (cleaned.is_empty(), is_absolute) {
        (true, true) => "/".into(),
        (true, false) => ".".into(),
        (false, _) => cleaned[usize::from(!is_absolute)..].into(),
    })
}
