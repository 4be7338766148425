//! What the end-to-end tests share. Helpers panic with the cause when they fail, as an assertion does.

mod api_client;
mod audit;
pub mod browser;
mod cluster;
mod command;
pub mod forward_proxy;
mod http;
pub mod oidc;
pub mod packages;
mod process;
pub mod proxy;
mod registry;
pub mod templates;
mod test_env;
mod wait;
pub mod web_server;

pub use api_client::ApiClient;
pub use audit::AuditedRequest;
pub use cluster::{Cluster, EtcdSnapshot, Namespace};
pub use command::{BINARY, Cleanup, Cmd, Finished, helm_operator, repository, skip_without};
pub use http::{http_get, wait_for_reconciles};
pub use process::{Process, free_port};
pub use registry::Registry;
pub use test_env::TestEnv;
pub use wait::{eventually, wait_for};
