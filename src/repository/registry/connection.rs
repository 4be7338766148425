//! Requests about one repository of a registry, with the login that the registry asks for.

use std::fmt;
use std::sync::Mutex;

use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use tokio::sync::OnceCell;

use super::login::{self, Authorization};
use crate::memory::Background;
use crate::repository::address::{is_loopback, parse_url};
use crate::repository::http::Client;
use crate::repository::{Access, Error, Purpose};
use crate::sync::lock;

pub struct Connection {
    /// As it was written, which is what logins are stored under.
    pub host: String,
    /// The name of the repository in the registry.
    pub name: String,
    pub client: Client,
    /// The URL of `/v2/`, with TLS.
    secure_root: Url,
    /// The same, with the scheme that the registry really speaks.
    root: OnceCell<Url>,
    access: Access,
    /// What a token must allow.
    scope: String,
    /// What the registry last accepted.
    authorization: Mutex<Option<Authorization>>,
}

impl Connection {
    pub fn new(host: &str, name: &str, access: Access, purpose: Purpose, memory: Background) -> Result<Self, Error> {
        // Docker Hub serves its API under another name than the one that people write.
        let server = if host == "docker.io" { "registry-1.docker.io" } else { host };
        let secure_root = parse_url(&format!("https://{server}/v2/"))?;
        let actions = if purpose == Purpose::Push { "pull,push" } else { "pull" };
        Ok(Self {
            host: host.to_owned(),
            name: name.to_owned(),
            client: Client::new(&secure_root, &access, purpose, memory)?,
            secure_root,
            root: OnceCell::new(),
            access,
            scope: format!("repository:{name}:{actions}"),
            authorization: Mutex::default(),
        })
    }

    pub fn is_on_this_machine(&self) -> bool {
        is_loopback(&self.secure_root)
    }

    /// The URL of `path` below the repository.
    pub async fn url(&self, path: &str) -> Result<Url, Error> {
        self.root().await.join(&format!("./{}/{path}", self.name)).map_err(|_| Error::BadUrl(format!("oci://{self}")))
    }

    /// Logs in when the registry asks. Some ask only for certain repositories, and every token runs out.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        describe: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Error> {
        // A server that the registry names, for an upload or in a redirect, neither gets nor may ask for its login.
        let home = self.root().await.origin();
        let send_as = async |authorization: Option<Authorization>| {
            let log_in = |request| match &authorization {
                Some(authorization) if url.origin() == home => authorization.add_to(request),
                _ => request,
            };
            self.client.send(method.clone(), url, &describe, log_in).await
        };
        let known = lock(&self.authorization).clone();
        let response = send_as(known).await?;
        if response.status() != StatusCode::UNAUTHORIZED || response.url().origin() != home {
            return Ok(response);
        }
        let login = self.access.registry_login(&self.host).await?;
        let answer = login::answer(&self.client, response.headers(), &self.scope, login.unwrap_or_default()).await?;
        if answer.is_none() {
            return Ok(response);
        }
        lock(&self.authorization).clone_from(&answer);
        send_as(answer).await
    }

    async fn root(&self) -> &Url {
        self.root.get_or_init(|| self.find_root()).await
    }

    /// As with Docker, a registry on this machine may do without TLS.
    async fn find_root(&self) -> Url {
        let Ok(plain) = parse_url(&self.secure_root.as_str().replacen("https", "http", 1)) else {
            return self.secure_root.clone();
        };
        let speaks_plain_http = async || {
            let reply = self.client.send(Method::GET, &plain, |request| request, |request| request).await;
            // A server that expects TLS answers 400, or hangs up.
            reply.is_ok_and(|response| response.status() != StatusCode::BAD_REQUEST)
        };
        let is_plain = self.access.is_plain_registry || (is_loopback(&plain) && speaks_plain_http().await);
        if is_plain { plain } else { self.secure_root.clone() }
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.name)
    }
}
