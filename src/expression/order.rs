//! Makes macros such as `map` and `filter` visit a map's keys in order.
//!
//! The crate visits them in a new order each time. A list that is made from a map would then change in every reconcile,
//! and each change would be an upgrade.

use cel::common::ast::{CallExpr, EntryExpr, Expr};
use cel::common::types::{CelList, CelMap, CelMapKey, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, IdedExpr};

/// No expression can name this function.
pub const IN_ORDER: &str = "@inOrder";

pub fn declare(environment: &mut Env) -> Result<(), DeclarationError> {
    environment.add_overload(IN_ORDER, "in_order_dyn", vec![DYN_TYPE], in_order)
}

/// The sorted keys of a map. Any other value is returned as it is.
fn in_order<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let range = arguments.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    let Some(map) = range.downcast_ref::<CelMap>() else { return Ok(range) };
    let mut keys: Vec<&CelMapKey> = map.keys().collect();
    keys.sort();
    let keys: Vec<Box<dyn Val + 'v>> = keys.into_iter().map(|key| key.inner().clone_as_boxed()).collect();
    Ok(CowVal::owned(CelList::from(keys)))
}

pub fn sort_keys_in_loops(tree: &mut IdedExpr) {
    match &mut tree.expr {
        Expr::Comprehension(each) => {
            let range = &mut each.iter_range;
            let call = CallExpr { func_name: IN_ORDER.into(), target: None, args: vec![std::mem::take(range)] };
            range.expr = Expr::Call(call);
            for part in [range, &mut each.accu_init, &mut each.loop_cond, &mut each.loop_step, &mut each.result] {
                sort_keys_in_loops(part);
            }
        }
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).for_each(sort_keys_in_loops),
        Expr::List(list) => list.elements.iter_mut().for_each(sort_keys_in_loops),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    sort_keys_in_loops(&mut entry.key);
                    sort_keys_in_loops(&mut entry.value);
                }
            }
        }
        Expr::Select(select) => sort_keys_in_loops(&mut select.operand),
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
    }
}
