//! The `tpl` function, and the clean-up of output that it shares with a chart's own templates.

use std::sync::LazyLock;

use go_template::{Args, Error, Evaluator, Str, Value};
use memchr::memmem::Finder;

use crate::error::TPL_NAME;

pub(super) fn tpl(evaluator: &mut Evaluator, args: Args) -> Result<Value, Error> {
    evaluator.execute_text(TPL_NAME, args.str(0), args[1].clone()).map(|text| without_no_value(text).into())
}

/// Helm erases what Go prints for a missing value, wherever in the text it came from.
pub(crate) fn without_no_value(text: Str) -> Str {
    const NO_VALUE: &[u8] = b"<no value>";
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(NO_VALUE));
    let (mut kept, mut start) = (Vec::new(), 0);
    for at in FINDER.find_iter(&text) {
        kept.extend_from_slice(&text[start..at]);
        start = at + NO_VALUE.len();
    }
    if start == 0 {
        return text;
    }
    kept.extend_from_slice(&text[start..]);
    kept.into()
}
