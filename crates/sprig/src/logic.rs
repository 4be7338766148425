//! Defaults and conditions.

use go_template::Param::{Any, Bool, String};
use go_template::{Error, Function, Value};

// What Sprig calls empty is just what `if` takes for false.
pub(crate) static FUNCTIONS: &[Function] = &[
    Function::variadic("default", &[Any], Any, |_, args| {
        Ok(args.get(1).filter(|given| given.is_true()).unwrap_or(&args[0]).clone())
    }),
    Function::new("empty", &[Any], |_, args| Ok((!args[0].is_true()).into())),
    Function::variadic("coalesce", &[], Any, |_, args| {
        Ok(args.iter().find(|arg| arg.is_true()).cloned().unwrap_or_default())
    }),
    Function::variadic("all", &[], Any, |_, args| Ok(args.iter().all(Value::is_true).into())),
    Function::variadic("any", &[], Any, |_, args| Ok(args.iter().any(Value::is_true).into())),
    Function::new("ternary", &[Any, Any, Bool], |_, args| Ok(args[usize::from(!args.bool(2))].clone())),
    Function::new("fail", &[String], |_, args| Err(Error::raised(args.str(0)))),
];
