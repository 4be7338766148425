//! Seeded random arguments against the real `helm`, for the functions that parse something or have many branches.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::oracle;

/// Up to `max` of the pieces, which `¦` separates, joined.
fn soup(pieces: &'static str, max: usize) -> impl Strategy<Value = String> {
    vec(select(pieces.split('¦').collect::<Vec<_>>()), 0..=max).prop_map(|pieces| pieces.concat())
}

fn dict() -> impl Strategy<Value = String> {
    fn of(values: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
        let pairs = vec(("[abc]", values), 0..4);
        pairs.prop_map(|pairs| {
            format!("(dict{})", pairs.iter().map(|(key, value)| format!(" {key:?} {value}")).collect::<String>())
        })
    }
    let leaf =
        select(vec!["nil", "0", "1", "false", "true", r#""""#, r#""s""#, "list", "(list 1)", "(rest list)", "dict"]);
    of(leaf.prop_map(str::to_owned).prop_recursive(2, 8, 3, of))
}

#[test]
fn merges_change_the_same_maps_as_in_helm() {
    let line = |(name, a, b, c)| {
        format!(
            r#"{{{{ $a := {a} }}}}{{{{ $b := {b} }}}}{{{{ $c := {c} }}}}{{{{ list ({name} $a $b $c) $a $b $c | mustToJson }}}}"#
        )
    };
    oracle().check_generated(1_000, (select(vec!["merge", "mergeOverwrite"]), dict(), dict(), dict()).prop_map(line));
}

#[test]
fn changes_of_case_agree_with_helm() {
    let line = |text| {
        let calls = ["snakecase", "kebabcase", "camelcase", "title", "untitle", "swapcase"]
            .map(|name| format!("({name} `{text}`)"));
        format!("list {}", calls.join(" "))
    };
    oracle().check_generated(2_000, soup("a¦bc¦A¦BC¦1¦23¦_¦-¦ ¦.¦+¦é¦É¦中", 7).prop_map(line));
}

#[test]
fn regular_expressions_agree_with_helm() {
    let pieces =
        r"a¦b¦a¦B¦é¦.¦*¦+¦?¦|¦(¦)¦(a)¦(?:b|)¦(?i)¦(?P<n>.)¦[¦]¦[^a]¦[a-c]¦-¦^¦$¦{¦}¦{2}¦{1,}¦\d¦\W¦\b¦\B¦\¦\pL¦\Q¦\E";
    let line = |(pattern, text)| {
        format!(r#"list (mustRegexReplaceAll `{pattern}` "{text}" "<$0,$1>") (regexSplit `{pattern}` "{text}" -1)"#)
    };
    oracle().check_generated(2_000, (soup(pieces, 5), soup(r"a¦b¦B¦é¦1¦ ¦\n¦{¦-¦\xff", 6)).prop_map(line));
}

#[test]
fn constraints_agree_with_helm() {
    let term = r"(|=|!=|>|<|>=|<=|~|\^) ?v?[012x*](\.[012x](\.[012x])?)?(-(0|a|a\.1))?";
    let constraints = proptest::string::string_regex(&format!(r"{term}(( |, | \|\| ){term})?")).unwrap();
    let line = |(constraints, versions): (String, Vec<String>)| {
        format!(
            "list{}",
            versions.iter().map(|version| format!(" (semverCompare {constraints:?} {version:?})")).collect::<String>()
        )
    };
    oracle().check_generated(1_500, (constraints, vec(r"[012]\.[012]\.[012](-(0|a|a\.1|b))?", 8)).prop_map(line));
}

#[test]
fn json_is_read_as_in_helm() {
    let pieces = r#"{¦}¦[¦]¦:¦,¦"a"¦"a":¦"¦\¦\u¦d83d¦\ude00¦1¦0¦-¦.¦e¦true¦nul¦ ¦é"#;
    oracle().check_generated(1_000, soup(pieces, 6).prop_map(|text| format!("mustFromJson `{text}`")));
}

#[test]
fn base64_and_base32_are_read_as_in_helm() {
    let line = |text| format!(r#"list (b64dec "{text}") (b32dec "{text}")"#);
    oracle().check_generated(2_000, soup(r"M¦Z¦MF¦MZXW¦=¦==¦===¦\n¦!", 7).prop_map(line));
}

#[test]
fn urls_and_paths_agree_with_helm() {
    let pieces = "http://¦//¦/¦a¦b.c¦:¦80¦@¦?¦#¦%41¦%¦ ¦é¦..¦.¦*¦+";
    let line = |text| format!("list (clean `{text}`) (dir `{text}`) (urlParse `{text}`) (urlParse `{text}` | urlJoin)");
    oracle().check_generated(1_500, soup(pieces, 6).prop_map(line));
}

#[test]
fn times_are_written_and_read_back_as_in_helm() {
    let pieces =
        "2006¦06¦01¦1¦Jan¦January¦02¦_2¦2¦002¦__2¦Mon¦15¦03¦3¦04¦05¦5¦.000¦.99¦PM¦pm¦MST¦Z07:00¦-0700¦-07¦ ¦ ¦-¦:¦T¦x";
    let zone = select(vec!["UTC", "Asia/Kolkata", "America/New_York", "America/Sao_Paulo"]);
    let line = |(layout, seconds, zone)| {
        format!(
            r#"{{{{ $s := dateInZone `{layout}` {seconds} `{zone}` }}}}{{{{ $s }}}} {{{{ mustToDate `{layout}` $s }}}}"#
        )
    };
    oracle().check_generated(1_500, (soup(pieces, 6), 0..1_700_000_000_i64, zone).prop_map(line));
}

#[test]
fn decimal_arithmetic_agrees_with_helm() {
    let number = r"-?[1-9][0-9]{0,8}\.[0-9]{1,8}(e-?[12]?[0-9])?";
    let line = |(a, b, places)| {
        format!("list (addf {a} {b}) (subf {a} {b}) (mulf {a} {b}) (divf {a} {b}) (round {a} {places})")
    };
    oracle().check_generated(1_000, (number, number, -3..30).prop_map(line));
}
