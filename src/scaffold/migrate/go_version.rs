//! Recognises the images of the Go operator, and knows what its old versions did differently.

use std::sync::LazyLock;

use regex::Regex;

use crate::scaffold::text::pattern;

/// The versions of the Go operator, as far as they differ in what a switch takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GoVersion {
    /// Before 1.0, it always locked a ConfigMap, took other flags, and was started by a script.
    Zero,
    /// Before 1.22, leader election locked a ConfigMap and no Lease.
    BeforeLeases,
    /// This also stands for an image whose tag names no version.
    Recent,
}

impl GoVersion {
    /// `None` unless the image's name is one that only the Go operator has, in any registry.
    pub fn of_image(image: &str) -> Option<Self> {
        static NAME: LazyLock<Regex> = LazyLock::new(|| {
            let upstream = "operator-framework[/_-]helm-operator";
            let openshift = r"(?<openshift>(?:ose|origin)-helm(?:-rhel\d+)?-operator)";
            pattern(&format!(r"(?:{upstream}|{openshift})(?::v?(?<major>\d+)\.(?<minor>\d+)[^/]*|[:@][^/]*)?$"))
        });

        let found = NAME.captures(image)?;
        let number = |name| found.name(name)?.as_str().parse::<u32>().ok();
        let Some(version) = number("major").zip(number("minor")) else { return Some(Self::Recent) };
        // Red Hat's images are numbered as OpenShift is. Its 4.7 has operator-sdk 1.3, and its 4.11 has 1.22.
        let [stable, leases] = if found.name("openshift").is_some() { [(4, 7), (4, 11)] } else { [(1, 0), (1, 22)] };
        Some(match version {
            _ if version < stable => Self::Zero,
            _ if version < leases => Self::BeforeLeases,
            _ => Self::Recent,
        })
    }

    /// What a switch from this version takes beyond the edits.
    pub fn steps(self, elects_leader: bool) -> Vec<String> {
        let mut steps = Vec::new();
        if self == Self::Zero || (self == Self::BeforeLeases && elects_leader) {
            steps.push(
                "Scale the operator's Deployment to 0 before you roll out. This version of the Go operator locks a \
                 ConfigMap and no Lease, so the old and the new Pod would work at the same time.",
            );
        }
        if self == Self::Zero {
            steps.extend([
                "Check that `helm list` shows each release under the name of its resource. Early versions of the Go \
                 operator used other names and Helm 2's records, and such a release would be installed a second time.",
                "Once you will not go back, add --leader-elect, and run this command again for its rights. Before 1.0, \
                 the Go operator elected a leader without that flag, and refuses it.",
                "Scrape the metrics on port 8080, and no longer on 8383 and 8686.",
            ]);
        }
        steps.into_iter().map(Into::into).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::GoVersion::{self, *};

    #[test]
    fn an_image_is_known_by_its_name() {
        let cases = [
            ("quay.io/operator-framework/helm-operator:v1.22.0", Some(Recent)),
            ("quay.io/operator-framework/helm-operator:v1.21.0@sha256:0a", Some(BeforeLeases)),
            ("quay.io/operator-framework/helm-operator@sha256:0a", Some(Recent)),
            ("quay.io/operator-framework/helm-operator", Some(Recent)),
            ("mirror.example.com:5000/operator-framework/helm-operator:v0.19.4", Some(Zero)),
            ("registry.redhat.io/openshift4/ose-helm-operator:v4.6", Some(Zero)),
            ("registry.redhat.io/openshift4/ose-helm-operator:v4.10.0-1", Some(BeforeLeases)),
            ("registry.redhat.io/openshift4/ose-helm-rhel9-operator:v4.18", Some(Recent)),
            ("quay.io/operator-framework/helm-operator-plugins:v0.1.0", None),
            ("registry.example.com/helm-operator:v0.1.0", None),
        ];
        for (image, expected) in cases {
            assert_eq!(GoVersion::of_image(image), expected, "{image}");
        }
    }
}
