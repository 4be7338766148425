//! Reads one chart's versions from an index in YAML or JSON, as it arrives.

use std::io::{BufRead, BufReader, Read};

use helm_chart::yaml;

use super::filter::Filter;
use super::json::from_json;
use crate::memory::{Background, KIB, MIB};
use crate::repository::http::{Body, Buffer};
use crate::repository::{Entry, Error, Request};
use crate::sync::offload;

/// An index up to this size is parsed whole, so it may use all of YAML.
const MAX_UNFILTERED: usize = 512 * KIB;
/// The longest line of a larger one. An annotation may hold a chart's whole list of changes.
const MAX_LINE: usize = 2 * MIB;

/// What is left to do once the whole index has arrived.
enum Received {
    Entries(Vec<Entry>),
    Yaml(Buffer),
}

pub async fn entries(mut body: Body, request: &Request) -> Result<Vec<Entry>, Error> {
    let (what, request) = (body.what.clone(), request.clone());
    let (chart, memory) = (request.chart.clone(), request.memory.clone());
    let received = offload(move || {
        let what = body.what.clone();
        receive(&mut body, &what, &chart, &memory).map_err(|error| body.failure.take().unwrap_or(error))
    });
    let text = match received.await? {
        Received::Entries(entries) => return Ok(entries),
        Received::Yaml(text) => text,
    };
    let guess = 8 * text.bytes.len() + 64 * KIB;
    let parse = move |limit| {
        let json = yaml::parse_as_json(&yaml::decode(&text.bytes)?, limit)?;
        Ok(from_json(json.as_bytes(), &request.chart))
    };
    let parsed = request.memory.run_with_limit(guess, parse, yaml::Error::is_out_of_memory).await;
    // The parser's message could quote the reply, and its line is that of the filtered text.
    let not_yaml = |_| Error::Malformed { what: what.clone(), expected: "valid YAML or JSON, as an index must be" };
    parsed.map_err(Error::memory(&what))?.map_err(not_yaml)?.ok_or_else(|| not_an_index(&what))
}

fn not_an_index(what: &str) -> Error {
    Error::Malformed { what: what.to_owned(), expected: "the index of a Helm repository" }
}

fn receive(body: impl Read, what: &str, chart: &str, memory: &Background) -> Result<Received, Error> {
    let (mut body, mut start, mut kept) = (body, Vec::new(), Buffer::new(memory));
    let mut in_transit = memory.set_aside_nothing();
    in_transit.resize(MAX_UNFILTERED).map_err(Error::memory(what))?;
    (&mut body).take(MAX_UNFILTERED as u64).read_to_end(&mut start).map_err(|_| not_an_index(what))?;
    if start.len() < MAX_UNFILTERED {
        // JSON is nearly YAML, but for its `\/` and its pairs of surrogates.
        return match from_json(&start[..], chart) {
            Some(entries) => Ok(Received::Entries(entries)),
            None => kept.push(&start, what).map(|()| Received::Yaml(kept)),
        };
    }
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start);
    let mut whole = BufReader::new(start.chain(body));
    if start.trim_ascii_start().starts_with(b"{") {
        return from_json(whole, chart).map(Received::Entries).ok_or_else(|| not_an_index(what));
    }
    let (mut filter, mut line) = (Filter::new(chart), Vec::new());
    while (&mut whole).take(MAX_LINE as u64).read_until(b'\n', &mut line).map_err(|_| not_an_index(what))? > 0 {
        if line.len() == MAX_LINE {
            return Err(Error::TooLarge { what: format!("a line of {what}"), mebibytes: MAX_LINE / MIB });
        }
        if let Some(text) = filter.keep(line.trim_ascii_end()) {
            kept.push(text, what)?;
            kept.push(b"\n", what)?;
        }
        line.clear();
    }
    Ok(Received::Yaml(kept))
}
