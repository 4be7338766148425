//! The name of an image, as Docker reads it.

use std::fmt;
use std::str::FromStr;

use crate::sha256::Sha256;

#[derive(Clone, Debug)]
pub struct Reference {
    pub host: String,
    pub name: String,
    pub tag: String,
    /// It decides over the tag.
    pub digest: Option<Sha256>,
}

/// The message does not quote the name, which by mistake may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("{0}, as in registry.example.com/shop-operator:v1")]
pub struct BadReference(&'static str);

impl Reference {
    /// What the registry is asked for.
    pub fn version(&self) -> String {
        self.digest.map_or_else(|| self.tag.clone(), |digest| digest.to_string())
    }
}

impl FromStr for Reference {
    type Err = BadReference;

    fn from_str(text: &str) -> Result<Self, BadReference> {
        if text.contains("://") {
            return Err(BadReference("an image's name has no scheme"));
        }
        let (tagged, digest) = match text.split_once('@') {
            Some((tagged, digest)) => {
                let digest = digest.parse().ok().filter(|_| digest.starts_with("sha256:"));
                (tagged, Some(digest.ok_or(BadReference("only sha256: and 64 hex digits may follow @"))?))
            }
            None => (text, None),
        };
        let (host, rest) = match tagged.split_once('/') {
            Some(("index.docker.io", rest)) => ("docker.io", rest),
            Some((host, rest)) if host == "localhost" || host.contains(['.', ':']) => (host, rest),
            _ => ("docker.io", tagged),
        };
        let (name, tag) = rest.split_once(':').unwrap_or((rest, "latest"));
        if !is_made_of(host, |c| c.is_ascii_alphanumeric() || ".-:[]".contains(c)) {
            return Err(BadReference("the registry must be a host name"));
        }
        if !name.split('/').all(is_part_of_name) {
            return Err(BadReference("the name must be lower-case letters and digits, with . _ - or / between them"));
        }
        let is_tag = is_made_of(tag, |c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if !is_tag || tag.len() > 128 || tag.starts_with(['.', '-']) {
            return Err(BadReference("the tag must be at most 128 letters, digits, . _ and -"));
        }
        let library = if host == "docker.io" && !name.contains('/') { "library/" } else { "" };
        Ok(Self { host: host.into(), name: format!("{library}{name}"), tag: tag.into(), digest })
    }
}

fn is_part_of_name(part: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    part.starts_with(is_plain) && part.ends_with(is_plain) && is_made_of(part, |c| is_plain(c) || "._-".contains(c))
}

fn is_made_of(text: &str, is_allowed: impl Fn(char) -> bool) -> bool {
    !text.is_empty() && text.chars().all(is_allowed)
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}:{}", self.host, self.name, self.tag)?;
        self.digest.map_or(Ok(()), |digest| write!(f, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_reads_as_it_does_for_docker() {
        let pinned = format!("example.com/a:v1@sha256:{}", "0".repeat(64));
        for (text, expected) in [
            ("shop", "docker.io/library/shop:latest"),
            ("shop:5000", "docker.io/library/shop:5000"),
            ("team/shop:v1", "docker.io/team/shop:v1"),
            ("index.docker.io/team/shop", "docker.io/team/shop:latest"),
            ("localhost/shop", "localhost/shop:latest"),
            ("[::1]:5000/a/b_c:V1.0-rc", "[::1]:5000/a/b_c:V1.0-rc"),
            (&pinned, &pinned),
            ("", "the name must be"),
            ("example.com/Shop", "the name must be"),
            ("example.com/a/../b", "the name must be"),
            ("example.com/shop:", "the tag must be"),
            ("example.com/shop:1.0+build", "the tag must be"),
            ("example.com?/shop", "the registry must be"),
            ("oci://example.com/shop", "an image's name has no scheme"),
            ("user:secret@example.com/shop", "only sha256:"),
        ] {
            let said = text.parse::<Reference>().map_or_else(|error| error.to_string(), |it| it.to_string());
            assert!(said.starts_with(expected), "{text}: {said}");
        }
    }
}
