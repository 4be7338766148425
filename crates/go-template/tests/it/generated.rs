//! Seeded random templates against the real `helm`.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::oracle;

fn words(list: &'static str) -> impl Strategy<Value = String> + Clone {
    select(list.split(' ').collect::<Vec<_>>()).prop_map(str::to_owned)
}

fn expression() -> impl Strategy<Value = String> {
    let leaf =
        words(r#". $ $x .text .one .null .missing .list .map .map.a $.words $.empty $x.a 0 1 2 1.5 "a" "" true"#);
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            (words("and or print eq"), vec(inner.clone(), 2..4))
                .prop_map(|(name, args)| format!("({name} {})", args.join(" "))),
            (words("index lt ge ne"), inner.clone(), inner.clone())
                .prop_map(|(name, a, b)| format!("({name} {a} {b})")),
            (inner.clone(), words("not len print html urlquery")).prop_map(|(arg, name)| format!("({arg} | {name})")),
            (inner, words(".a .a.x .k .null.x")).prop_map(|(base, path)| format!("({base}){path}")),
        ]
    })
}

fn template() -> impl Strategy<Value = String> {
    let action = (words("{{ {{-\n {{$x:= {{$x="), expression(), words("}} \n-}}"));
    let leaf = prop_oneof![action.prop_map(|(open, body, close)| format!("{open} {body}{close}")), "[ab \n]{1,3}"];
    leaf.prop_recursive(3, 16, 3, |inner| {
        let block = vec(inner, 0..3).prop_map(|nodes| nodes.concat());
        let keyword = select(vec!["if", "with", "range", "range $i, $x :=", "with $x :=", "range $x ="]);
        (keyword, expression(), block.clone(), block).prop_map(|(keyword, subject, body, other)| {
            format!("{{{{{keyword} {subject}}}}}{body}{{{{else}}}}{other}{{{{end}}}}")
        })
    })
}

#[test]
fn templates_agree_with_helm() {
    oracle().check_generated(1_500, template().prop_map(|template| format!("~{{{{$x := .map}}}}{template}")));
}

#[test]
fn token_soup_is_accepted_or_refused_as_helm_does() {
    let tokens =
        words(r#"{{ }} }}{{ {{- -}} ( ) | , := = . .a $ $x 1 -1 "s" `r` nil true print if else end with range"#);
    let soup = vec((tokens, select(vec!["", " ", " ", "\n"])), 1..7);
    oracle().check_generated(
        1_000,
        soup.prop_map(|soup| format!("{{{{{}}}}}", soup.iter().map(|(a, b)| format!("{a}{b}")).collect::<String>())),
    );
}

#[test]
fn printf_formats_agree_with_helm() {
    let format =
        r"(%[-+# 0]{0,3}(\[[0-3]\])?([1-9]|12|\*)?(\.([0-9]|\*)?)?(\[[0-3x]\])?[vvdsqxXobeEfgGtcUT%!]?-?){1,3}";
    let args = vec(words(r#"3 -7 0 65 1.5 -0.001 1e9 "a" "é\n" true nil .list .map"#), 0..4);
    oracle().check_generated(
        3_000,
        (format, args).prop_map(|(format, args)| format!("printf `{format}` {}", args.join(" "))),
    );
}

#[test]
fn floats_print_as_in_helm() {
    let float = prop_oneof![
        prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL,
        (-99_999..99_999).prop_map(|n| f64::from(n) / 64.0)
    ];
    let line = |(number, places): (f64, u8)| {
        format!(r#"printf "%v %[1]e %.{places}[1]f %.{places}[1]g %[1]x %.{places}[1]x %[1]b %#[1]g" {number:e}"#)
    };
    oracle().check_generated(1_000, (float, 0..18_u8).prop_map(line));
}
