//! The order of keys in written YAML: other characters before letters, and runs of digits by their value.

use super::emit::Dialect;

/// The order has cycles (`a10` < `a1b` < `a2` < `a10`), for which the standard library's sorts may panic. This merge
/// sort gives some fixed result for those, where Helm's changes from run to run.
pub(super) fn sort<K: AsRef<str>, V>(entries: &mut Vec<(K, V)>, dialect: Dialect) {
    let before = |a: &(K, V), b: &(K, V)| precedes(a.0.as_ref(), b.0.as_ref(), dialect);
    if entries.is_sorted_by(|a, b| !before(b, a)) {
        return;
    }
    let mut right = entries.split_off(entries.len() / 2);
    sort(entries, dialect);
    sort(&mut right, dialect);
    let mut right = right.into_iter().peekable();
    for left in std::mem::take(entries) {
        entries.extend(std::iter::from_fn(|| right.next_if(|right| before(right, &left))));
        entries.push(left);
    }
    entries.extend(right);
}

fn precedes(a: &str, b: &str, dialect: Dialect) -> bool {
    let shared = a.floor_char_boundary(a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count());
    let (Some(first_a), Some(first_b)) = (a[shared..].chars().next(), b[shared..].chars().next()) else {
        return a.len() < b.len();
    };
    let mut digits_before = a[..shared].bytes().rev().take_while(u8::is_ascii_digit);
    match (is_letter(first_a), is_letter(first_b)) {
        (true, true) => first_a < first_b,
        (false, false) => {
            // Zeros count when they continue a number, as in `100` and `11`.
            let carried = i64::from((first_a == '0' || first_b == '0') && digits_before.any(|digit| digit != b'0'));
            let rank = |rest: &str, first| {
                let digits = rest.bytes().take_while(u8::is_ascii_digit);
                let value = digits
                    .clone()
                    .fold(carried, |sum, digit| sum.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')));
                (value, digits.count(), first)
            };
            rank(&a[shared..], first_a) < rank(&b[shared..], first_b)
        }
        (a_is_letter, _) if dialect == Dialect::V3 && digits_before.next().is_some() => a_is_letter,
        (_, b_is_letter) => b_is_letter,
    }
}

fn is_letter(character: char) -> bool {
    character.is_alphabetic() && !character.is_numeric()
}
