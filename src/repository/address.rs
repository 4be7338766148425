//! Where a repository is.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use reqwest::Url;

use super::Error;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    /// A server with an index.yaml.
    Indexed(Url),
    /// `path` is what comes before the chart's name, and may be empty.
    Registry {
        host: String,
        path: String,
    },
    Folder(PathBuf),
}

impl Address {
    /// Reads what `repository` holds in a dependency of a Chart.yaml, or the path of a folder.
    pub fn parse(text: &str) -> Result<Self, Error> {
        match text.split_once("://") {
            None => Ok(Self::Folder(text.into())),
            Some(("file", path)) => Ok(Self::Folder(path.into())),
            Some(("oci", rest)) => {
                let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
                let url = parse_url(&format!("https://{rest}")).map_err(|_| Error::BadUrl(without_login(text)))?;
                if !url.username().is_empty() || !path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
                {
                    return Err(Error::BadUrl(without_login(text)));
                }
                Ok(Self::Registry { host: host.to_owned(), path: path.trim_matches('/').to_owned() })
            }
            Some(_) => parse_url(text).map(Self::Indexed),
        }
    }

    /// Fails for plain HTTP to another machine.
    pub fn check_tls(&self) -> Result<(), Error> {
        match self {
            Self::Indexed(url) if url.scheme() == "http" && !is_loopback(url) => Err(Error::PlainHttp(shown(url))),
            _ => Ok(()),
        }
    }

    /// Whether the URL itself holds a user's name or password.
    pub fn has_login(&self) -> bool {
        matches!(self, Self::Indexed(url) if !url.username().is_empty() || url.password().is_some())
    }

    /// Whether the content of a version may change. A version on a server must not.
    pub fn is_editable(&self) -> bool {
        matches!(self, Self::Folder(_))
    }
}

/// Leaves out the parts that may be secret.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Indexed(url) => f.write_str(shown(url).trim_end_matches('/')),
            Self::Registry { host, path } => f.write_str(format!("oci://{host}/{path}").trim_end_matches('/')),
            Self::Folder(path) => path.display().fmt(f),
        }
    }
}

pub(super) fn parse_url(text: &str) -> Result<Url, Error> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::BadUrl(without_login(text)))
}

/// A URL without the parts that may be secret.
pub(super) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// `shown`, for text that is no URL.
fn without_login(text: &str) -> String {
    let (scheme, rest) = text.split_at(text.find("://").map_or(0, |at| at + 3));
    let rest = rest.split('?').next().unwrap_or_default();
    format!("{scheme}{}", rest.rsplit('@').next().unwrap_or_default())
}

pub(super) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_shown_without_secrets_and_needs_tls() {
        for (text, expected) in [
            ("https://ann:secret@example.com/charts/?token=secret", "https://example.com/charts"),
            ("oci://example.com:5000/team/charts/", "oci://example.com:5000/team/charts"),
            ("oci://example.com", "oci://example.com"),
            ("http://[::1]:8080", "http://[::1]:8080"),
            ("file://../charts", "../charts"),
            ("http://example.com/charts", "http://example.com/charts does not use TLS"),
            ("http://127.0.0.1.example.com", "http://127.0.0.1.example.com/ does not use TLS"),
            ("oci://ann:secret@example.com/charts", "oci://example.com/charts is not a URL"),
            ("oci://example.com/charts/shop:1.0.0", "oci://example.com/charts/shop:1.0.0 is not a URL"),
            ("s3://ann:secret@bucket", "s3://bucket is not a URL"),
        ] {
            let checked = Address::parse(text).and_then(|address| address.check_tls().map(|()| address));
            let said = checked.map_or_else(|error| error.to_string(), |address| address.to_string());
            assert!(said.starts_with(expected) && !said.contains("secret"), "{text}: {said}");
        }
    }
}
