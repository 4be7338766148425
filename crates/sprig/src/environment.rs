//! The environment of this process.

use go_template::Function;
use go_template::Param::String;

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("env", &[String], |_, args| Ok(variable(args.str(0)).into())),
    Function::new("expandenv", &[String], |_, args| Ok(expand(args.str(0), variable).into())),
];

fn variable(name: &[u8]) -> Vec<u8> {
    str::from_utf8(name).ok().and_then(std::env::var_os).unwrap_or_default().into_encoded_bytes()
}

/// `os.Expand`.
fn expand(mut text: &[u8], lookup: impl Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let mut expanded = Vec::new();
    while let Some(dollar) = memchr::memchr(b'$', text) {
        expanded.extend_from_slice(&text[..dollar]);
        let rest = &text[dollar + 1..];
        let (name, len) = match rest {
            // Go drops a `${` that is never closed.
            [b'{', inside @ ..] => {
                memchr::memchr(b'}', inside).map_or((&[][..], 1), |close| (&inside[..close], close + 2))
            }
            [first, ..] if first.is_ascii_digit() || b"*#$@!?-".contains(first) => (&rest[..1], 1),
            _ => {
                let len = rest.iter().take_while(|&&byte| byte == b'_' || byte.is_ascii_alphanumeric()).count();
                (&rest[..len], len)
            }
        };
        if len == 0 {
            expanded.push(b'$');
        } else if !name.is_empty() {
            expanded.extend(lookup(name));
        }
        text = &rest[len..];
    }
    expanded.extend_from_slice(text);
    expanded
}

#[cfg(test)]
mod tests {
    #[test]
    fn variables_expand_as_in_a_shell() {
        let cases =
            [("$A/${B}c", "<A>/<B>c"), ("$A_1-$1x$$", "<A_1>-<1>x<$>"), ("5$ and $", "5$ and $"), ("a${}b${c", "abc")];
        for (text, expected) in cases {
            assert_eq!(
                super::expand(text.as_bytes(), |name| [b"<", name, b">"].concat()),
                expected.as_bytes(),
                "{text}"
            );
        }
    }
}
