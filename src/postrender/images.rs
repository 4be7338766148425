//! `images` and `imageMirrors`. Names are compared as a container runtime resolves them, so `nginx` is
//! `docker.io/library/nginx`.

use serde_json::Value;

const DEFAULT_REGISTRY: &str = "docker.io";

/// An entry of `images`. The last three fields are those of kustomize.
pub struct ImageRule {
    /// With a tag or a digest, it matches only that one.
    pub name: String,
    /// Replaces the whole reference.
    pub image: Option<String>,
    pub new_name: Option<String>,
    pub new_tag: Option<String>,
    pub digest: Option<String>,
}

/// An entry of `imageMirrors`.
pub struct Mirror {
    /// A registry, perhaps with the start of a path.
    prefix: String,
    replacement: String,
}

impl Mirror {
    /// `None` unless both start with the host of a registry.
    pub fn new(prefix: &str, replacement: &str) -> Option<Self> {
        let [prefix, replacement] = [prefix, replacement].map(|text| text.trim_end_matches('/'));
        let starts_with_host = |text: &str| !text.contains("://") && text.split('/').next().is_some_and(is_host);
        let mirror = Self { prefix: without_alias(prefix).to_owned(), replacement: replacement.to_owned() };
        (starts_with_host(prefix) && starts_with_host(replacement)).then_some(mirror)
    }
}

pub struct Reference<'a> {
    /// As it was written.
    pub name: &'a str,
    pub tag: Option<&'a str>,
    pub digest: Option<&'a str>,
}

impl<'a> Reference<'a> {
    pub fn parse(image: &'a str) -> Self {
        let (rest, digest) = image.split_once('@').map_or((image, None), |(rest, digest)| (rest, Some(digest)));
        match rest.rsplit_once(':') {
            // A colon before a slash is that of the registry's port.
            Some((name, tag)) if !tag.contains('/') => Self { name, tag: Some(tag), digest },
            _ => Self { name: rest, tag: None, digest },
        }
    }

    fn full_name(&self) -> String {
        let name = without_alias(self.name);
        let (host, path) = name.split_once('/').filter(|(host, _)| is_host(host)).unwrap_or((DEFAULT_REGISTRY, name));
        let is_official = host == DEFAULT_REGISTRY && !path.contains('/');
        format!("{host}/{}{path}", if is_official { "library/" } else { "" })
    }

    fn to_text(&self) -> String {
        let tag = self.tag.map(|tag| format!(":{tag}")).unwrap_or_default();
        let digest = self.digest.map(|digest| format!("@{digest}")).unwrap_or_default();
        format!("{}{tag}{digest}", self.name)
    }
}

fn is_host(text: &str) -> bool {
    text.contains(['.', ':']) || text == "localhost"
}

fn without_alias(name: &str) -> &str {
    name.strip_prefix("index.").filter(|rest| is_under(rest, DEFAULT_REGISTRY)).unwrap_or(name)
}

fn is_under(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Applies the first rule that matches the image, and returns its position.
pub fn replace(rules: &[ImageRule], image: &mut String) -> Option<usize> {
    let old = Reference::parse(image);
    let matches = |rule: &ImageRule| {
        let wanted = Reference::parse(&rule.name);
        wanted.full_name() == old.full_name()
            && wanted.tag.is_none_or(|_| wanted.tag == old.tag)
            && wanted.digest.is_none_or(|_| wanted.digest == old.digest)
    };
    let index = rules.iter().position(matches)?;
    let ImageRule { image: whole, new_name, new_tag, digest, .. } = &rules[index];
    let name = new_name.as_deref().unwrap_or(old.name);
    let new = match (new_tag.as_deref(), digest.as_deref()) {
        (None, None) => Reference { name, ..old },
        // An old digest would win over a new tag, and an old tag would be a false name for a new digest.
        (tag, digest) => Reference { name, tag, digest },
    };
    *image = whole.clone().unwrap_or_else(|| new.to_text());
    Some(index)
}

/// Applies the mirror with the longest prefix of the image's name.
pub fn mirror(mirrors: &[Mirror], image: &mut String) {
    let old = Reference::parse(image);
    let name = old.full_name();
    let covering = mirrors.iter().filter(|mirror| is_under(&name, &mirror.prefix));
    // A mirror may be a path on the registry that it mirrors.
    if let Some(Mirror { prefix, replacement }) = covering.max_by_key(|mirror| mirror.prefix.len())
        && !(is_under(replacement, prefix) && is_under(&name, replacement))
    {
        *image = Reference { name: &format!("{replacement}{}", &name[prefix.len()..]), ..old }.to_text();
    }
}

/// Visits the images of every Pod spec at any depth, so that those in custom resources are found too.
pub fn each_image(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_image(item, visit)),
        Value::Object(fields) => {
            for (field, value) in fields {
                let pointer = match field.as_str() {
                    "containers" | "initContainers" | "ephemeralContainers" => Some("/image"),
                    "volumes" => Some("/image/reference"),
                    _ => None,
                };
                for item in value.as_array_mut().into_iter().flatten() {
                    if let Some(Value::String(image)) = pointer.and_then(|pointer| item.pointer_mut(pointer))
                        && !image.is_empty()
                    {
                        visit(image);
                    }
                }
                each_image(value, visit);
            }
        }
        _ => {}
    }
}
