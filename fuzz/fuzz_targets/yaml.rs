//! Parses any text as YAML. What parses must still parse once it has been written out.

#![no_main]

use helm_chart::yaml;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = yaml::documents(text);
    let _ = yaml::line_of(text, &["a", "0"]);
    let Ok(value) = yaml::parse(text) else { return };
    let written = yaml::to_string(&value);
    // As in Helm, a key `<<` is written bare, and so is read back as a merge.
    if !written.contains("<<") {
        yaml::parse(&written).unwrap_or_else(|error| panic!("{error} in {written:?}"));
    }
});
