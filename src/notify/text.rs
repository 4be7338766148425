//! Makes text safe to show in a chat. A message may quote a resource's values, which its author chose.

/// It does not show, and ends whatever a chat would take for a link.
const ZERO_WIDTH_SPACE: char = '\u{200b}';

/// The text on one line, in which Slack, Mattermost, Teams and Google Chat find no mention and no link. Each has an
/// escape of its own that the others would show, so characters are replaced or parted instead.
pub fn inert(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        result.push(match character {
            '<' => '‹',
            '>' => '›',
            '@' => '＠',
            _ if character.is_control() || character.is_whitespace() => ' ',
            _ => character,
        });
        let is_syntax = match (character, characters.peek()) {
            // A version or an image's tag stays whole, so that it can be copied.
            ('.' | ':', Some(next)) if next.is_ascii_digit() => false,
            ('.' | ':' | ']' | '#' | '~' | '&', Some(next)) => next.is_alphanumeric() || "/([#".contains(*next),
            _ => false,
        };
        if is_syntax {
            result.push(ZERO_WIDTH_SPACE);
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_mention_or_link_is_left() {
        // `^` stands for a zero-width space.
        let cases = [
            ("the type \"Bogus\" is invalid: see below.", "the type \"Bogus\" is invalid: see below."),
            ("nginx:1.28.0", "nginx:1.28.0"),
            ("<!channel> <@U1> <users/all>", "‹!channel› ‹＠U1› ‹users/all›"),
            ("@here, @everyone", "＠here, ＠everyone"),
            ("https://example.com/a", "https:^//example.^com/a"),
            ("www.example.com mailto:a", "www.^example.^com mailto:^a"),
            ("[click](//10.0.0.1) [a][b]", "[click]^(//10.0.0.1) [a]^[b]"),
            ("#general ~town &#64;all &lt;", "#^general ~^town &^#^64;all &^lt;"),
            ("one\ntwo\u{2028}three\u{1b}", "one two three "),
        ];
        for (text, expected) in cases {
            assert_eq!(inert(text).replace(ZERO_WIDTH_SPACE, "^"), expected);
        }
    }
}
