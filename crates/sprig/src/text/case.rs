//! Upper and lower case. Go maps one character to one, so `ß` has no upper case.

use go_template::utf8;
use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};

fn to_upper(character: char) -> char {
    let shifted = |distance| char::from_u32(u32::from(character) + distance).unwrap_or(character);
    match character {
        // Greek letters with an iota below: the only ones with both a long mapping and a simple one.
        '\u{1f80}'..='\u{1f87}' | '\u{1f90}'..='\u{1f97}' | '\u{1fa0}'..='\u{1fa7}' => shifted(8),
        '\u{1fb3}' | '\u{1fc3}' | '\u{1ff3}' => shifted(9),
        _ => {
            let mut upper = character.to_uppercase();
            upper.next().filter(|_| upper.len() == 0).unwrap_or(character)
        }
    }
}

fn to_lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

fn to_title(character: char) -> char {
    match character {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        // Georgian has capitals, but begins no word with one.
        '\u{10d0}'..='\u{10ff}' => character,
        _ => to_upper(character),
    }
}

fn is_upper(character: char) -> bool {
    character.is_uppercase()
        && (character.is_ascii() || character.general_category() == GeneralCategory::UppercaseLetter)
}

fn is_letter(character: char) -> bool {
    character.is_ascii_alphabetic()
        || (!character.is_ascii() && character.general_category_group() == GeneralCategoryGroup::Letter)
}

/// Maps each character, given the one before it. The first comes after a space.
fn map(text: &[u8], mut change: impl FnMut(char, char) -> char) -> Vec<u8> {
    let mut changed = Vec::with_capacity(text.len());
    let mut previous = ' ';
    for character in utf8::chars(text) {
        utf8::push(&mut changed, change(previous, character));
        previous = character;
    }
    changed
}

pub(super) fn upper(text: &[u8]) -> Vec<u8> {
    if text.is_ascii() { text.to_ascii_uppercase() } else { map(text, |_, character| to_upper(character)) }
}

pub(super) fn lower(text: &[u8]) -> Vec<u8> {
    if text.is_ascii() { text.to_ascii_lowercase() } else { map(text, |_, character| to_lower(character)) }
}

pub(super) fn title(text: &[u8]) -> Vec<u8> {
    let ends_word = |c: char| if c.is_ascii() { !c.is_ascii_alphanumeric() && c != '_' } else { c.is_whitespace() };
    map(text, |previous, character| if ends_word(previous) { to_title(character) } else { character })
}

pub(super) fn untitle(text: &[u8]) -> Vec<u8> {
    map(text, |previous, character| if previous.is_whitespace() { to_lower(character) } else { character })
}

pub(super) fn swap(text: &[u8]) -> Vec<u8> {
    map(text, |previous, character| match character.general_category() {
        GeneralCategory::UppercaseLetter | GeneralCategory::TitlecaseLetter => to_lower(character),
        GeneralCategory::LowercaseLetter if previous.is_whitespace() => to_title(character),
        GeneralCategory::LowercaseLetter => to_upper(character),
        _ => character,
    })
}

fn is_connector(character: char) -> bool {
    matches!(character, '-' | '_') || character.is_whitespace()
}

/// `http_server` and `HTTP_SERVER` become `HttpServer`. Of several connectors only the last goes, and those at
/// either end stay.
pub(super) fn pascal(text: &[u8]) -> Vec<u8> {
    let mut changed = String::with_capacity(text.len());
    let mut has_word = false;
    let mut in_capitals = false;
    let mut previous = None;
    for character in utf8::chars(text) {
        if !is_connector(character) && previous.is_none_or(is_connector) {
            if std::mem::replace(&mut has_word, true) {
                changed.pop();
            }
            in_capitals = is_upper(character);
            changed.push(to_upper(character));
        } else {
            in_capitals &= is_upper(character);
            changed.push(if in_capitals { to_lower(character) } else { character });
        }
        previous = Some(character);
    }
    // With no word at all, xstrings writes the last connector twice.
    changed.extend(previous.filter(|_| !has_word));
    changed.into_bytes()
}

/// The sorts of run into which xstrings divides a name.
#[derive(Clone, Copy, PartialEq)]
enum Run {
    Connectors,
    Punctuation,
    /// A capital with the small letters after it, or several capitals.
    Capitalized,
    Small,
    Digits,
    Other,
}

impl Run {
    fn starting_with(character: char) -> Run {
        let is_han = matches!(character, '\u{3400}'..='\u{4d85}' | '\u{4e00}'..='\u{9fcc}' | '\u{20000}'..='\u{2b81d}');
        match character {
            _ if is_upper(character) => Run::Capitalized,
            _ if is_letter(character) && !is_han => Run::Small,
            _ if is_connector(character) => Run::Connectors,
            _ if character.is_numeric() => Run::Digits,
            _ if is_punctuation(character) => Run::Punctuation,
            _ => Run::Other,
        }
    }

    fn separates(self) -> bool {
        matches!(self, Run::Connectors | Run::Punctuation)
    }
}

fn is_punctuation(character: char) -> bool {
    character.general_category_group() == GeneralCategoryGroup::Punctuation
}

fn runs(mut text: &[u8]) -> impl Iterator<Item = (Run, &[u8])> {
    let end_of = |text: &[u8], start: usize, belongs: &dyn Fn(char) -> bool| {
        start
            + utf8::runes(&text[start..]).take_while(|&(c, _)| belongs(c)).map(|(_, bytes)| bytes.len()).sum::<usize>()
    };
    std::iter::from_fn(move || {
        let (first, width) = utf8::decode(text)?;
        let run = Run::starting_with(first);
        let mut end = match run {
            Run::Punctuation => end_of(text, width, &is_punctuation),
            _ => end_of(text, width, &|character| Run::starting_with(character) == run),
        };
        if run == Run::Capitalized {
            let small_end = end_of(text, end, &|character| Run::starting_with(character) == Run::Small);
            if end == width {
                end = small_end;
            } else if small_end > end {
                // The last capital of `HTTPServer` begins the next word.
                end -= utf8::runes(&text[..end]).last().map_or(0, |(_, bytes)| bytes.len());
            }
        }
        Some((run, text.split_off(..end)?))
    })
}

/// `snakecase` and `kebabcase`. Digits stay with the word before them (`http2_server`), unless small letters
/// follow, with which they begin a word of their own (`http_2xx`).
pub(super) fn delimited(text: &[u8], delimiter: u8) -> Vec<u8> {
    let mut changed = Vec::with_capacity(text.len());
    let mut runs = runs(text).peekable();
    let mut previous = Run::Connectors;
    let mut word_began_with_digits = false;
    while let Some((run, bytes)) = runs.next() {
        let begins_word = match run {
            _ if previous.separates() => true,
            Run::Digits | Run::Small if word_began_with_digits => false,
            Run::Digits => runs.peek().is_some_and(|(next, _)| *next == Run::Small),
            _ => true,
        };
        if begins_word {
            word_began_with_digits = run == Run::Digits;
            changed.extend((!previous.separates() && !run.separates()).then_some(delimiter));
        }
        match run {
            Run::Connectors => changed.extend(utf8::chars(bytes).map(|_| delimiter)),
            Run::Capitalized => changed.extend(lower(bytes)),
            _ => changed.extend_from_slice(bytes),
        }
        previous = run;
    }
    changed
}
