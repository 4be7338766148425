//! URLs as Go's `net/url` reads and writes them, which is far more leniently than a browser does.

use go_template::Param::{self, Map as Dict};
use go_template::strconv::quote;
use go_template::{Args, Budget, Error, Evaluator, Function, Map, Str, Value};
use memchr::{memchr, memrchr};

use crate::Outcome;
use crate::convert::nil_dereference;

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("urlParse", &[Param::String], url_parse),
    Function::new("urlJoin", &[Dict], url_join),
    Function::new("getHostByName", &[Param::String], |_, _| Ok("".into())),
];

/// What each part may hold unescaped, besides letters, digits and `-_.~`.
const IN_HOST: &[u8] = b"!$&'()*+,;=:[]<>\"";
const IN_PATH: &[u8] = b"$&+,/:;=@";
const IN_USER: &[u8] = b"$&+,;=";
const IN_FRAGMENT: &[u8] = b"$&+,/:;=?@!()*";

#[derive(Default)]
struct Url<'a> {
    scheme: Vec<u8>,
    opaque: &'a [u8],
    /// Escaped, unlike the host, the path and the fragment.
    userinfo: Option<Vec<u8>>,
    host: Vec<u8>,
    path: Vec<u8>,
    query: &'a [u8],
    fragment: Vec<u8>,
}

fn charge(len: usize, budget: &Budget) -> Result<(), Error> {
    budget.spend(20 + len)?;
    budget.reserve(6 * len)
}

fn url_parse(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    charge(args.str(0).len(), evaluator.budget())?;
    let url = parse(args.str(0)).map_err(|problem| Error::new(format!("unable to parse url: {problem}")))?;
    let parts: [(&str, &[u8]); 8] = [
        ("scheme", &url.scheme),
        ("host", &url.host),
        ("hostname", hostname(&url.host)),
        ("path", &url.path),
        ("query", url.query),
        ("opaque", url.opaque),
        ("fragment", &url.fragment),
        ("userinfo", url.userinfo.as_deref().unwrap_or_default()),
    ];
    Ok(parts.into_iter().map(|(name, part)| (name, part.into())).collect::<Map>().into())
}

fn url_join(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let part = |name| match args.map(0).get(name) {
        None => Ok(Str::default()),
        Some(Value::String(text)) => charge(text.len(), evaluator.budget()).map(|()| text),
        Some(Value::Nil) => Err(nil_dereference()),
        Some(other) => {
            Err(Error::new(format!("unable to parse {name} key, must be of type string, but {} found", other.kind())))
        }
    };
    let (scheme, host, path) = (part("scheme")?.to_vec(), part("host")?.to_vec(), part("path")?.to_vec());
    let (query, opaque, fragment) = (part("query")?, part("opaque")?, part("fragment")?.to_vec());
    let userinfo = match &part("userinfo")?[..] {
        [] => None,
        text => {
            let bad = |problem| Error::new(format!("unable to parse userinfo in dict: {problem}"));
            parse(&[b"proto://", text, b"@host"].concat()).map_err(bad)?.userinfo
        }
    };
    Ok(Url { scheme, opaque: &opaque, userinfo, host, path, query: &query, fragment }.to_bytes().into())
}

/// Splits at the first `separator`, which goes.
fn cut(text: &[u8], separator: u8) -> (&[u8], Option<&[u8]>) {
    memchr(separator, text).map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

fn parse(text: &[u8]) -> Result<Url<'_>, String> {
    let (before, fragment) = cut(text, b'#');
    let url = parse_without_fragment(before).map_err(|problem| format!("parse {}: {problem}", quote(before)))?;
    let fragment =
        unescape(fragment.unwrap_or_default()).map_err(|problem| format!("parse {}: {problem}", quote(text)))?;
    Ok(Url { fragment, ..url })
}

fn parse_without_fragment(text: &[u8]) -> Result<Url<'_>, String> {
    if text.iter().any(u8::is_ascii_control) {
        return Err("net/url: invalid control character in URL".to_owned());
    }
    let is_scheme = |scheme: &[u8]| {
        scheme[0].is_ascii_alphabetic()
            && scheme.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
    };
    let (scheme, rest) = match cut(text, b':') {
        ([], Some(_)) => return Err("missing protocol scheme".to_owned()),
        (scheme, Some(rest)) if is_scheme(scheme) => (scheme, rest),
        _ => (&[][..], text),
    };
    let (mut path, query) = cut(rest, b'?');
    let mut url = Url { scheme: scheme.to_ascii_lowercase(), query: query.unwrap_or_default(), ..Url::default() };
    if !scheme.is_empty() && !path.starts_with(b"/") {
        return Ok(Url { opaque: path, ..url });
    }
    if cut(path, b'/').0.contains(&b':') {
        return Err("first path segment in URL cannot contain colon".to_owned());
    }
    if let Some(rest) = path.strip_prefix(b"//").filter(|rest| !scheme.is_empty() || !rest.starts_with(b"/")) {
        let authority = cut(rest, b'/').0;
        let at = memrchr(b'@', authority);
        url.host = parse_host(&authority[at.map_or(0, |at| at + 1)..])?;
        url.userinfo = at.map(|at| normalize_userinfo(&authority[..at])).transpose()?;
        path = &rest[authority.len()..];
    }
    Ok(Url { path: unescape(path)?, ..url })
}

fn is_optional_port(text: &[u8]) -> bool {
    text.is_empty() || (text[0] == b':' && text[1..].iter().all(u8::is_ascii_digit))
}

fn parse_host(host: &[u8]) -> Result<Vec<u8>, String> {
    let port_start = match host {
        [b'[', ..] => 1 + memrchr(b']', host).ok_or("missing ']' in host")?,
        _ => memrchr(b':', host).unwrap_or(host.len()),
    };
    if !is_optional_port(&host[port_start..]) {
        return Err(format!("invalid port {} after host", quote(&host[port_start..])));
    }
    for (index, &byte) in host.iter().enumerate() {
        if byte == b'%' {
            // Only what is not ASCII may be escaped, and the `%` before an IPv6 zone.
            let escaped = escaped_byte(&host[index..])?;
            if escaped.is_ascii() && escaped != b'%' {
                return Err(bad_escape(&host[index..]));
            }
        } else if byte.is_ascii() && !is_allowed(byte, IN_HOST) {
            return Err(format!("invalid character {} in host name", quote(&[byte])));
        }
    }
    unescape(host)
}

fn hostname(host: &[u8]) -> &[u8] {
    let name = &host[..memrchr(b':', host).filter(|&colon| is_optional_port(&host[colon..])).unwrap_or(host.len())];
    name.strip_prefix(b"[").and_then(|name| name.strip_suffix(b"]")).unwrap_or(name)
}

fn normalize_userinfo(text: &[u8]) -> Result<Vec<u8>, String> {
    if !text.iter().all(|&byte| is_allowed(byte, b":!$&'()*+,;=%@")) {
        return Err("net/url: invalid userinfo".to_owned());
    }
    let parts = text.splitn(2, |&byte| byte == b':').map(|part| Ok(escape(&unescape(part)?, IN_USER)));
    Ok(parts.collect::<Result<Vec<_>, String>>()?.join(&b':'))
}

fn is_allowed(byte: u8, punctuation: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) || punctuation.contains(&byte)
}

fn bad_escape(text: &[u8]) -> String {
    format!("invalid URL escape {}", quote(&text[..text.len().min(3)]))
}

/// The byte for the `%XX` that `text` begins with.
fn escaped_byte(text: &[u8]) -> Result<u8, String> {
    let digit = |index| char::from(*text.get(index)?).to_digit(16);
    digit(1).zip(digit(2)).map(|(high, low)| (high << 4 | low) as u8).ok_or_else(|| bad_escape(text))
}

fn unescape(mut text: &[u8]) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::with_capacity(text.len());
    while let Some(percent) = memchr(b'%', text) {
        bytes.extend_from_slice(&text[..percent]);
        bytes.push(escaped_byte(&text[percent..])?);
        text = &text[percent + 3..];
    }
    bytes.extend_from_slice(text);
    Ok(bytes)
}

fn escape(text: &[u8], punctuation: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(text.len());
    for &byte in text {
        if is_allowed(byte, punctuation) {
            escaped.push(byte);
        } else {
            escaped.extend(format!("%{byte:02X}").bytes());
        }
    }
    escaped
}

impl Url<'_> {
    fn to_bytes(&self) -> Vec<u8> {
        let mut text = self.scheme.clone();
        text.extend((!self.scheme.is_empty()).then_some(b':'));
        if self.opaque.is_empty() {
            self.write_hierarchy(&mut text);
        }
        text.extend_from_slice(self.opaque);
        for (marker, part) in [(b'?', self.query), (b'#', &escape(&self.fragment, IN_FRAGMENT))] {
            text.extend((!part.is_empty()).then_some(marker));
            text.extend_from_slice(part);
        }
        text
    }

    fn write_hierarchy(&self, text: &mut Vec<u8>) {
        if !self.host.is_empty() || self.userinfo.is_some() || !(self.scheme.is_empty() || self.path.is_empty()) {
            text.extend_from_slice(b"//");
        }
        if let Some(userinfo) = &self.userinfo {
            text.extend_from_slice(userinfo);
            text.push(b'@');
        }
        text.extend(escape(&self.host, IN_HOST));
        match cut(&self.path, b'/').0 {
            [] => {}
            _ if !self.host.is_empty() => text.push(b'/'),
            // Otherwise the first segment would read as a scheme.
            first if text.is_empty() && first.contains(&b':') => text.extend_from_slice(b"./"),
            _ => {}
        }
        text.extend(if self.path == b"*" { self.path.clone() } else { escape(&self.path, IN_PATH) });
    }
}
