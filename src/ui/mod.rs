//! The pages of `helm-operator ui`: a read-only view of the fleet, served on loopback.
//!
//! The server renders every page. A page's address also serves it as a stream of server-sent events, in which it is
//! rendered again after each change, and `assets/app.js` applies the differences in place.

mod access;
mod fleet;
mod live;
mod release;
mod routes;
mod templates;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;

use self::access::Access;
use self::fleet::Fleet;
use self::release::Feeds;
use self::templates::Templates;
use crate::cluster::{ApiResource, ClientOptions, Namespaces, WriteFence};
use crate::release::TargetCluster;
use crate::watches::Watch;

/// What the pages show.
pub struct Scope {
    pub local: Arc<TargetCluster>,
    /// The name of the kubeconfig's context.
    pub context: Option<String>,
    pub kinds: Vec<Arc<ApiResource>>,
    pub namespaces: Namespaces,
    /// Empty outside a project.
    pub watches: Vec<Watch>,
}

/// What all requests share.
struct App {
    scope: Scope,
    fleet: Fleet,
    feeds: Feeds,
    templates: Templates,
}

pub struct Server {
    listener: TcpListener,
    access: Access,
}

/// A client with these options refuses every request but a GET, so not even a bug in a page can write.
pub fn client_options() -> ClientOptions {
    let fence = WriteFence::default();
    fence.close();
    // A person is waiting, and should learn soon that the server is not answering.
    ClientOptions { fence, timeout: Duration::from_secs(30), ..ClientOptions::default() }
}

impl Server {
    /// Port 0 picks a free one.
    pub async fn bind(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        Ok(Self { access: Access::new(listener.local_addr()?.port()), listener })
    }

    /// The address to open, with the token.
    pub fn address(&self) -> String {
        self.access.address()
    }

    pub async fn serve(self, scope: Scope) -> io::Result<()> {
        let fleet = Fleet::start(&scope);
        let templates = Templates::new(scope.context.as_deref(), scope.local.cluster.api.address());
        let app = App { scope, fleet, feeds: Feeds::default(), templates };
        axum::serve(self.listener, routes::router(app, self.access)).await
    }
}
