//! `.Capabilities` with the types, fields and methods that it has in Go, and a note of what templates read of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use go_template::{Args, Function, Json, Object, Str, Value};

use super::Consulted;
use super::objects::Struct;
use crate::version::GoPackage;
use crate::{Capabilities, HelmVersion};

/// Which fields of `.Capabilities` a render has read.
#[derive(Debug, Default)]
pub(super) struct Reads {
    kube_version: AtomicBool,
    /// Reads of `APIVersions` that no call of `Has` has followed. The list itself cannot tell when it is walked.
    api_versions: AtomicUsize,
}

impl Reads {
    pub(super) fn explain_api_read(&self) {
        self.api_versions.store(self.api_versions.load(Relaxed).saturating_sub(1), Relaxed);
    }

    pub(super) fn add_to(&self, consulted: &mut Consulted) {
        consulted.kube_version |= self.kube_version.load(Relaxed);
        consulted.all_api_versions |= self.api_versions.load(Relaxed) > 0;
    }
}

pub(super) fn new(capabilities: &Capabilities, reads: &Arc<Reads>, helm: HelmVersion) -> Value {
    Value::object(Cluster {
        kube_version: Value::object(KubeVersion { capabilities: capabilities.clone(), helm }),
        api_versions: capabilities.version_set(helm.behaviour().go_package),
        reads: Arc::clone(reads),
        helm,
    })
}

#[derive(Debug)]
struct Cluster {
    kube_version: Value,
    api_versions: Value,
    reads: Arc<Reads>,
    helm: HelmVersion,
}

impl Object for Cluster {
    fn type_name(&self) -> &'static str {
        match self.helm.behaviour().go_package {
            GoPackage::Chartutil => "*chartutil.Capabilities",
            GoPackage::Common => "*common.Capabilities",
        }
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        let names = ["KubeVersion", "APIVersions", "HelmVersion"];
        names.into_iter().filter_map(|name| Some((name, self.field(name)?))).collect()
    }

    fn field(&self, name: &str) -> Option<Value> {
        match name {
            "KubeVersion" => {
                self.reads.kube_version.store(true, Relaxed);
                Some(self.kube_version.clone())
            }
            "APIVersions" => {
                self.reads.api_versions.fetch_add(1, Relaxed);
                Some(self.api_versions.clone())
            }
            "HelmVersion" => Some(build_info(self.helm)),
            _ => None,
        }
    }

    fn methods(&self) -> &'static [Function] {
        static METHODS: &[Function] = &[Function::new("Copy", &[], |_, args| Ok(args[0].clone()))];
        METHODS
    }
}

fn build_info(helm: HelmVersion) -> Value {
    let behaviour = helm.behaviour();
    let mut fields = vec![
        ("Version", "version", behaviour.release.into()),
        ("GitCommit", "git_commit", "".into()),
        ("GitTreeState", "git_tree_state", "".into()),
        ("GoVersion", "go_version", "".into()),
    ];
    if behaviour.shows_kube_client {
        fields.push(("KubeClientVersion", "kube_client_version", format!("v1.{}", behaviour.kube_minor).into()));
    }
    Value::object(Struct { type_name: "version.BuildInfo", fields })
}

#[derive(Debug)]
struct KubeVersion {
    capabilities: Capabilities,
    helm: HelmVersion,
}

impl KubeVersion {
    fn of(args: Args<'_>) -> &Capabilities {
        &args.object::<Self>(0).capabilities
    }

    fn exported_fields(&self) -> [(&'static str, &str); 3] {
        let crate::KubeVersion { version, major, minor } = self.capabilities.kube_version();
        [("Version", version), ("Major", major), ("Minor", minor)]
    }
}

impl Object for KubeVersion {
    fn type_name(&self) -> &'static str {
        match self.helm.behaviour().go_package {
            GoPackage::Chartutil => "chartutil.KubeVersion",
            GoPackage::Common => "common.KubeVersion",
        }
    }

    /// Go prints private fields too.
    fn fields(&self) -> Vec<(&'static str, Value)> {
        let mut fields = self.exported_fields().map(|(name, text)| (name, text.into())).to_vec();
        if self.helm.behaviour().keeps_vendor_suffix {
            fields.insert(1, ("normalizedVersion", self.capabilities.normalized_version().unwrap_or_default().into()));
        }
        fields
    }

    fn field(&self, wanted: &str) -> Option<Value> {
        self.exported_fields().into_iter().find(|(name, _)| *name == wanted).map(|(_, text)| text.into())
    }

    fn json(&self) -> Json {
        Json::Fields(self.exported_fields().map(|(name, text)| (name, text.into())).to_vec())
    }

    fn methods(&self) -> &'static [Function] {
        static METHODS: &[Function] = &[
            Function::new("GitVersion", &[], |_, args| {
                Ok(KubeVersion::of(args).kube_version().version.as_str().into())
            }),
            Function::new("String", &[], |_, args| Ok(KubeVersion::of(args).comparable_version().into())),
        ];
        METHODS
    }

    fn pointer_string(&self) -> Option<Str> {
        Some(self.capabilities.comparable_version().into())
    }
}
