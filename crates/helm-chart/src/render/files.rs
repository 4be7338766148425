//! `.Files`: a map from names to bytes, with methods.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use go_template::{Args, Element, Error, Evaluator, Function, List, Map, Param, Type, Value};

use crate::functions::to_yaml;
use crate::glob::Pattern;
use crate::package::Package;

static FILES: Type = Type {
    name: "engine.files",
    element: Element::Bytes,
    methods: &[
        Function::new("AsConfig", &[], |evaluator, args| by_base_name(evaluator, args, |bytes| bytes.into())),
        Function::new("AsSecrets", &[], |evaluator, args| {
            by_base_name(evaluator, args, |bytes| BASE64_STANDARD.encode(bytes).into())
        }),
        Function::new("Get", &[Param::String], |_, args| Ok((*content(args)).into())),
        Function::new("GetBytes", &[Param::String], |_, args| Ok(Value::Bytes(content(args)))),
        Function::new("Glob", &[Param::String], glob),
        Function::new("Lines", &[Param::String], lines),
    ],
};

/// A parsed pattern takes up to this many bytes for each of its own.
const PATTERN_GROWTH: usize = 64;

/// Most charts never look at their files, which can then stay compressed.
pub(super) fn new(package: Arc<Package>) -> Value {
    let build = move || package.plain_files().map(|(name, content)| (name, Value::Bytes(content.keep()))).collect();
    Map::lazy(build).with_type(&FILES).into()
}

fn content(args: Args) -> Arc<[u8]> {
    match args.map(0).get(args.str(1)) {
        Some(Value::Bytes(bytes)) => bytes,
        _ => Arc::default(),
    }
}

fn glob(evaluator: &mut Evaluator, args: Args) -> Result<Value, Error> {
    let (files, text) = (args.map(0).entries(), args.str(1).to_string_lossy());
    evaluator.budget().reserve(text.len() * PATTERN_GROWTH)?;
    evaluator.budget().spend(files.iter().map(|(name, _)| 1 + name.len() * text.len() / 64).sum())?;
    let pattern = Pattern::for_files(&text);
    let matching = files.iter().filter(|(name, _)| pattern.matches(&name.to_string_lossy()));
    Ok(matching.cloned().collect::<Map>().with_type(&FILES).into())
}

fn lines(evaluator: &mut Evaluator, args: Args) -> Result<Value, Error> {
    let bytes = content(args);
    if bytes.is_empty() {
        return Ok(List::typed(&Type::STRINGS, Vec::new()).into());
    }
    let count = memchr::memchr_iter(b'\n', &bytes).count();
    evaluator.budget().reserve(bytes.len() + count * size_of::<Value>())?;
    evaluator.budget().spend(count + bytes.len() / 32)?;
    let lines = bytes.strip_suffix(b"\n").unwrap_or(&bytes).split(|&byte| byte == b'\n');
    Ok(List::typed(&Type::STRINGS, lines.map(Value::from).collect()).into())
}

/// The body of a ConfigMap or a Secret.
fn by_base_name(evaluator: &mut Evaluator, args: Args, encode: fn(&[u8]) -> Value) -> Result<Value, Error> {
    evaluator.budget().admit(&args[0])?;
    let files = args.map(0).entries();
    let entries = files.iter().filter_map(|(name, content)| match content {
        Value::Bytes(bytes) => Some((name.rsplit(|&byte| byte == b'/').next()?, encode(bytes))),
        _ => None,
    });
    to_yaml(&entries.collect::<Map>().into(), evaluator.budget())
}
