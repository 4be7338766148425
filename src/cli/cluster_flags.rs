//! kubectl's flags for choosing a cluster, which every command that reads one has.

use std::ffi::OsString;
use std::sync::Arc;

use super::Failure;
use crate::cluster::ClientOptions;
use crate::cluster::credentials::{self, Choice, Login};
use crate::preview;
use crate::release::TargetCluster;

#[derive(clap::Args)]
pub struct ClusterFlags {
    /// The kubeconfig file [default: $KUBECONFIG, a Pod's service account, or ~/.kube/config]
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    kubeconfig: Option<OsString>,
    /// The context in the kubeconfig [default: its current-context]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterFlags {
    pub async fn log_in(&self) -> Result<Login, credentials::Error> {
        // As for kubectl, an empty value is the same as no flag, so that a script can pass on an unset variable.
        let kubeconfig = self.kubeconfig.as_ref().filter(|path| !path.is_empty()).map(Into::into);
        let context = self.context.clone().filter(|name| !name.is_empty());
        credentials::load(Choice { kubeconfig, context }).await
    }

    pub async fn connect(&self) -> Result<Arc<TargetCluster>, Failure> {
        Ok(preview::cluster::connect(self.log_in().await?.config, ClientOptions::default()).await?)
    }
}
