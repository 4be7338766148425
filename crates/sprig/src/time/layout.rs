//! Go's layouts, which show how `Mon Jan 2 15:04:05 MST 2006` would be written.

use super::instant::{Reading, Time};

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Element {
    Number(Unit, Padding),
    Year,
    Month(Name),
    Weekday(Name),
    /// `PM` or `pm`.
    Meridiem,
    ZoneName,
    /// Such as `-0700` or `Z07:00`. The spelling says which parts it has.
    Offset,
    /// Such as `.000` or `,999`. With nines, trailing zeros are left out.
    Fraction,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    YearOfCentury,
    Month,
    Day,
    DayOfYear,
    Hour,
    HourOfHalfDay,
    Minute,
    Second,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Padding {
    None,
    Zeros,
    Spaces,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Name {
    Short,
    Long,
}

impl Unit {
    pub fn width(self) -> usize {
        if self == Unit::DayOfYear { 3 } else { 2 }
    }
}

impl Name {
    pub fn of(self, long: &str) -> &str {
        if self == Name::Short { &long[..3] } else { long }
    }
}

/// Where one spelling is the start of another, the longer comes first.
const SPELLINGS: &[(&str, Element)] = &[
    ("January", Element::Month(Name::Long)),
    ("Jan", Element::Month(Name::Short)),
    ("Monday", Element::Weekday(Name::Long)),
    ("Mon", Element::Weekday(Name::Short)),
    ("MST", Element::ZoneName),
    ("2006", Element::Year),
    ("002", Element::Number(Unit::DayOfYear, Padding::Zeros)),
    ("__2", Element::Number(Unit::DayOfYear, Padding::Spaces)),
    ("01", Element::Number(Unit::Month, Padding::Zeros)),
    ("02", Element::Number(Unit::Day, Padding::Zeros)),
    ("_2", Element::Number(Unit::Day, Padding::Spaces)),
    ("03", Element::Number(Unit::HourOfHalfDay, Padding::Zeros)),
    ("04", Element::Number(Unit::Minute, Padding::Zeros)),
    ("05", Element::Number(Unit::Second, Padding::Zeros)),
    ("06", Element::Number(Unit::YearOfCentury, Padding::Zeros)),
    ("15", Element::Number(Unit::Hour, Padding::Zeros)),
    ("1", Element::Number(Unit::Month, Padding::None)),
    ("2", Element::Number(Unit::Day, Padding::None)),
    ("3", Element::Number(Unit::HourOfHalfDay, Padding::None)),
    ("4", Element::Number(Unit::Minute, Padding::None)),
    ("5", Element::Number(Unit::Second, Padding::None)),
    ("PM", Element::Meridiem),
    ("pm", Element::Meridiem),
];

/// Literal text, and the element after it with its spelling. Only the last chunk has no element.
pub(super) struct Chunk<'a> {
    pub literal: &'a [u8],
    pub element: Option<(Element, &'a [u8])>,
}

pub(super) fn chunks(layout: &[u8]) -> impl Iterator<Item = Chunk<'_>> {
    let mut rest = Some(layout);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let Some((start, (element, len))) =
            (0..text.len()).find_map(|start| Some((start, element_at(&text[start..])?)))
        else {
            return Some(Chunk { literal: text, element: None });
        };
        rest = Some(&text[start + len..]);
        Some(Chunk { literal: &text[..start], element: Some((element, &text[start..start + len])) })
    })
}

fn element_at(text: &[u8]) -> Option<(Element, usize)> {
    match text {
        [b'-' | b'Z', rest @ ..] => {
            let spellings = ["070000", "07:00:00", "0700", "07:00", "07"];
            spellings
                .iter()
                .find(|spelling| rest.starts_with(spelling.as_bytes()))
                .map(|spelling| (Element::Offset, 1 + spelling.len()))
        }
        [b'.' | b',', digit @ (b'0' | b'9'), ..] => {
            let len = 1 + text[1..].iter().take_while(|byte| *byte == digit).count();
            (!text.get(len).is_some_and(u8::is_ascii_digit)).then_some((Element::Fraction, len))
        }
        _ if text.starts_with(b"_2006") => None,
        _ => {
            let (spelling, element) = SPELLINGS.iter().find(|(spelling, _)| text.starts_with(spelling.as_bytes()))?;
            let is_short_name = matches!(element, Element::Month(Name::Short) | Element::Weekday(Name::Short));
            let begins_word = is_short_name && text.get(spelling.len()).is_some_and(u8::is_ascii_lowercase);
            (!begins_word).then_some((*element, spelling.len()))
        }
    }
}

/// `Time.Format`.
pub(super) fn format(time: &Time, layout: &[u8]) -> Vec<u8> {
    let reading = time.reading();
    let mut text = Vec::with_capacity(layout.len() + 8);
    for chunk in chunks(layout) {
        text.extend_from_slice(chunk.literal);
        if let Some((element, spelling)) = chunk.element {
            text.extend(format_element(element, spelling, &reading, time.nanosecond).bytes());
        }
    }
    text
}

fn format_element(element: Element, spelling: &[u8], reading: &Reading, nanosecond: u32) -> String {
    let Reading { year, civil, rule } = reading;
    match element {
        Element::Number(unit, padding) => {
            let (number, width) = (number(unit, reading), unit.width());
            match padding {
                Padding::None => number.to_string(),
                Padding::Zeros => format!("{number:0width$}"),
                Padding::Spaces => format!("{number:width$}"),
            }
        }
        Element::Year => format!("{}{:04}", if *year < 0 { "-" } else { "" }, year.abs()),
        Element::Month(name) => name.of(MONTHS[civil.month() as usize - 1]).to_owned(),
        Element::Weekday(name) => name.of(WEEKDAYS[civil.weekday().to_sunday_zero_offset() as usize]).to_owned(),
        Element::Meridiem => {
            let word = if civil.hour() < 12 { "AM" } else { "PM" };
            if spelling == b"PM" { word.to_owned() } else { word.to_ascii_lowercase() }
        }
        Element::ZoneName if rule.abbreviation.is_empty() => offset(rule.offset, b"-0700"),
        Element::ZoneName => rule.abbreviation.to_string(),
        Element::Offset => offset(rule.offset, spelling),
        Element::Fraction => {
            let mut text = format!("{}{nanosecond:09}", char::from(spelling[0]));
            text.truncate(spelling.len());
            if spelling[1] == b'9' { text.trim_end_matches('0').trim_end_matches(['.', ',']).to_owned() } else { text }
        }
    }
}

fn number(unit: Unit, Reading { year, civil, .. }: &Reading) -> i64 {
    match unit {
        Unit::YearOfCentury => year.abs() % 100,
        Unit::Month => civil.month().into(),
        Unit::Day => civil.day().into(),
        Unit::DayOfYear => civil.day_of_year().into(),
        Unit::Hour => civil.hour().into(),
        Unit::HourOfHalfDay => (i64::from(civil.hour()) + 11) % 12 + 1,
        Unit::Minute => civil.minute().into(),
        Unit::Second => civil.second().into(),
    }
}

fn offset(seconds: i32, spelling: &[u8]) -> String {
    if seconds == 0 && spelling[0] == b'Z' {
        return "Z".to_owned();
    }
    let parts = [seconds.abs() / 3600, seconds.abs() / 60 % 60, seconds.abs() % 60].map(|part| format!("{part:02}"));
    let count = spelling.iter().filter(|byte| byte.is_ascii_digit()).count() / 2;
    let digits = parts[..count].join(if spelling.contains(&b':') { ":" } else { "" });
    format!("{}{digits}", if seconds <= -60 { '-' } else { '+' })
}
