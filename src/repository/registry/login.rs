//! Answers a registry's challenge: with the login itself, or with a token from the service that the registry names.

use reqwest::header::{self, HeaderMap};
use reqwest::{Method, RequestBuilder, Url};
use serde::Deserialize;

use crate::memory::MIB;
use crate::repository::Error;
use crate::repository::access::Login;
use crate::repository::address::parse_url;
use crate::repository::http::Client;

#[derive(Clone)]
pub enum Authorization {
    Basic(Login),
    Bearer(String),
}

impl Authorization {
    pub fn add_to(&self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::Basic(login) => request.basic_auth(&login.username, Some(&login.password)),
            Self::Bearer(token) => request.bearer_auth(token),
        }
    }
}

/// `None` if there is nothing to answer with. An empty `login` may still get a token for a public repository. `scope` is what
/// the caller means to do, such as `repository:shop:pull`.
pub async fn answer(
    client: &Client,
    headers: &HeaderMap,
    scope: &str,
    login: Login,
) -> Result<Option<Authorization>, Error> {
    let values = headers.get_all(header::WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    let challenges: Vec<_> = values.flat_map(|value| http_auth::parse_challenges(value).unwrap_or_default()).collect();
    let Some(bearer) = challenges.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) else {
        return Ok((!login.username.is_empty()).then_some(Authorization::Basic(login)));
    };
    if !login.registry_token.is_empty() {
        return Ok(Some(Authorization::Bearer(login.registry_token)));
    }
    let parameter = |name: &str| {
        let (_, value) = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value.to_unescaped())
    };
    let Some(realm) = parameter("realm") else { return Ok(None) };
    let scope = match parameter("scope") {
        // Some registries refuse a write with a token for reading, instead of asking for another login.
        Some(named) if scope.ends_with("push") && named != scope => format!("{named} {scope}"),
        Some(named) => named,
        None => scope.to_owned(),
    };
    let token =
        fetch_token(client, parse_url(&realm)?, &parameter("service").unwrap_or_default(), &scope, &login).await?;
    Ok(Some(Authorization::Bearer(token)))
}

async fn fetch_token(
    client: &Client,
    mut url: Url,
    service: &str,
    scope: &str,
    login: &Login,
) -> Result<String, Error> {
    #[derive(Deserialize)]
    struct Reply {
        access_token: Option<String>,
        token: Option<String>,
    }
    let response = if login.identity_token.is_empty() {
        let scopes = scope.split(' ').map(|scope| ("scope", scope));
        url.query_pairs_mut()
            .extend_pairs([("service", service)].into_iter().chain(scopes).filter(|(_, value)| !value.is_empty()));
        let log_in = |request| {
            if login.username.is_empty() { request } else { Authorization::Basic(login.clone()).add_to(request) }
        };
        client.send(Method::GET, &url, |request| request, log_in).await?
    } else {
        let fields = [
            ("grant_type", "refresh_token"),
            ("refresh_token", &login.identity_token),
            ("client_id", "helm-operator"),
            ("service", service),
            ("scope", scope),
        ];
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let log_in = |request: RequestBuilder| {
            request.header(header::CONTENT_TYPE, "application/x-www-form-urlencoded").body(form.clone())
        };
        client.send(Method::POST, &url, |request| request, log_in).await?
    };
    let text = client.body(&url, response, MIB)?.collect().await?;
    let Reply { access_token, token } = super::parse(&url, &text, "a token")?;
    Ok([access_token, token].into_iter().flatten().find(|token| !token.is_empty()).unwrap_or_default())
}
