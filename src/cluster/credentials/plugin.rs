//! Runs a kubeconfig's exec plugin, and keeps its answer until that expires.
//!
//! kube would run the plugin three times for each client, and a plugin may open a browser each time.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use helm_chart::yaml;
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::digest::Digest;
use crate::sync::lock;

/// The plugin's arguments and its output are left out, because they may hold credentials.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run {command:?}, the kubeconfig's exec plugin: {cause}\n{install_hint}")]
    Start { command: String, cause: io::Error, install_hint: String },
    #[error("{command:?}, the kubeconfig's exec plugin, failed with {status}")]
    Failed { command: String, status: ExitStatus },
    #[error("{0:?}, the kubeconfig's exec plugin, printed no ExecCredential with a token or a certificate")]
    Output(String),
}

/// The `status` of an ExecCredential. An empty string stands for a missing field.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Credential {
    pub token: String,
    client_certificate_data: String,
    client_key_data: String,
    expiration_timestamp: Option<Timestamp>,
}

pub struct Plugin {
    config: ExecConfig,
    cached: Mutex<Option<Credential>>,
    /// Requests that find the credential expired together share one run.
    running: Mutex<()>,
}

/// Runs the user's plugin, if there is one. A certificate must be known before a client is built.
pub fn log_in(user: &mut AuthInfo) -> Result<(), Error> {
    let Some(config) = &user.exec else { return Ok(()) };
    let credential = Plugin::shared(config).credential()?;
    if !credential.client_certificate_data.is_empty() {
        user.client_certificate_data = Some(BASE64_STANDARD.encode(credential.client_certificate_data));
        user.client_key_data = Some(BASE64_STANDARD.encode(credential.client_key_data).into());
    }
    if credential.token.is_empty() {
        user.exec = None;
    }
    Ok(())
}

impl Plugin {
    /// The same plugin for every client of the process that has this configuration.
    pub fn shared(config: &ExecConfig) -> Arc<Self> {
        static PLUGINS: Mutex<BTreeMap<Digest, Arc<Plugin>>> = Mutex::new(BTreeMap::new());
        let new = || Arc::new(Self { config: config.clone(), cached: Mutex::default(), running: Mutex::default() });
        lock(&PLUGINS).entry(Digest::of_json(&json!(config))).or_insert_with(new).clone()
    }

    /// The last answer, unless it has expired.
    pub fn cached(&self) -> Option<Credential> {
        lock(&self.cached).clone().filter(|cached| cached.expiration_timestamp.is_none_or(|at| Timestamp::now() < at))
    }

    /// This blocks if the plugin must run.
    pub fn credential(&self) -> Result<Credential, Error> {
        let _running = lock(&self.running);
        if let Some(cached) = self.cached() {
            return Ok(cached);
        }
        let credential = run(&self.config)?;
        *lock(&self.cached) = Some(credential.clone());
        Ok(credential)
    }

    pub fn forget_if(&self, is_refused: impl FnOnce(&Credential) -> bool) {
        lock(&self.cached).take_if(|cached| is_refused(cached));
    }
}

fn run(config: &ExecConfig) -> Result<Credential, Error> {
    let command = config.command.clone().unwrap_or_default();
    // Standard input may hold the resources that `diff` is to read.
    let is_interactive = config.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    let mut spec = json!({"interactive": is_interactive});
    if let Some(cluster) = &config.cluster {
        spec["cluster"] = json!(cluster);
    }
    let request = json!({"apiVersion": config.api_version, "kind": "ExecCredential", "spec": spec});
    let output = Command::new(&command)
        .args(config.args.iter().flatten())
        .envs(config.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value"))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit())
        .output();
    match output {
        Ok(output) if output.status.success() => parse(&output.stdout).ok_or(Error::Output(command)),
        Ok(output) => Err(Error::Failed { command, status: output.status }),
        Err(cause) => {
            let install_hint = config.install_hint.as_deref().unwrap_or("Install it, or correct its `command`.");
            Err(Error::Start { command, cause, install_hint: install_hint.into() })
        }
    }
}

/// client-go accepts YAML as well as JSON.
fn parse(output: &[u8]) -> Option<Credential> {
    let reply: Value = serde_json::from_slice(output).ok().or_else(|| yaml::parse(&yaml::decode(output).ok()?).ok())?;
    let mut status = reply.get("status")?.as_object()?.clone();
    status.retain(|_, value| !value.is_null());
    let credential = Credential::deserialize(status).ok()?;
    (!credential.token.is_empty() || !credential.client_certificate_data.is_empty()).then_some(credential)
}
