//! Takes out of a diff or a message what is sure to differ between releases. These functions are pure.

/// A checksum of a ConfigMap, a UID or a generated suffix has a run of at least this many hex digits.
const MIN_HASH_LEN: usize = 12;

/// The context of a change holds values of the release's own, so it does not count.
pub fn changed_lines(diff: &str) -> String {
    diff.split_inclusive('\n').filter(|line| line.starts_with(['+', '-'])).collect()
}

/// Replaces each of `names` where it is not part of a longer word, and each hash.
pub fn without_names(text: &str, names: &[&str]) -> String {
    let word_len = |text: &str| text.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(text.len());
    let (mut kept, mut rest) = (String::new(), text);
    while let Some(first) = rest.chars().next() {
        let is_here =
            |name: &&&str| !name.is_empty() && rest.strip_prefix(**name).is_some_and(|after| word_len(after) == 0);
        let word = &rest[..word_len(rest).max(first.len_utf8())];
        let is_hash = word.len() >= MIN_HASH_LEN
            && word.bytes().all(|byte| byte.is_ascii_hexdigit())
            && word.parse::<u128>().is_err();
        let (replacement, len) = match names.iter().filter(is_here).map(|name| name.len()).max() {
            Some(len) => ("\0", len),
            None if is_hash => ("\0", word.len()),
            None => (word, word.len()),
        };
        kept.push_str(replacement);
        rest = &rest[len..];
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn diffs_are_alike_if_only_names_hashes_and_context_differ() {
        let cases = [
            (
                "+++ wanted/Service/one/db-web\n+  app: db\n",
                "+++ wanted/Service/two/shop-1-web\n+  app: shop-1\n",
                true,
            ),
            ("@@ -1,2 @@\n   size: 1\n+  a: b\n", "@@ -7,2 @@\n   size: 2\n+  a: b\n", true),
            ("+  checksum: 0123456789abcdef\n", "+  checksum: fedcba9876543210\n", true),
            ("+  image: mariadb\n", "+  image: mariadb\n", true),
            ("+  size: 1\n", "+  size: 2\n", false),
            ("+  bytes: 100000000000000\n", "+  bytes: 200000000000000\n", false),
            ("+  a: b\n", "-  a: b\n", false),
        ];
        for (first, second, is_alike) in cases {
            let key = |diff, names: [&str; 2]| without_names(&changed_lines(diff), &names);
            assert_eq!(key(first, ["db", "one"]) == key(second, ["shop-1", "two"]), is_alike, "{first}");
        }
    }
}
