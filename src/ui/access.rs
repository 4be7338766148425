//! Decides who may see the pages. They show what the user's kubeconfig can read, and any program on the machine, or any
//! web site in the browser, can send requests to loopback.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use subtle::ConstantTimeEq;

use crate::digest;

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

pub struct Access {
    port: u16,
    token: String,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    /// The address has the token, so the reply sets the cookie.
    ByToken,
    ByCookie,
    /// A web site can point its own name at 127.0.0.1, but then that name is in `Host`.
    WrongHost,
    NoToken,
}

impl Access {
    pub fn new(port: u16) -> Self {
        let mut random = [0; 32];
        digest::fill_random(&mut random);
        Self { port, token: hex::encode(random) }
    }

    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, self.token)
    }

    /// Browsers share cookies among the ports of a host, so two of these servers need two names.
    fn cookie_name(&self) -> String {
        format!("helm-operator-ui-{}", self.port)
    }

    fn judge(&self, uri: &Uri, headers: &HeaderMap) -> Verdict {
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        if host != format!("127.0.0.1:{}", self.port) && (host, self.port) != ("127.0.0.1", 80) {
            return Verdict::WrongHost;
        }
        let is_token = |given: &str| bool::from(given.as_bytes().ct_eq(self.token.as_bytes()));
        let mut parameters = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        if parameters.any(|(name, value)| name == "token" && is_token(&value)) {
            return Verdict::ByToken;
        }
        // Another program's cookie for 127.0.0.1 need not be ASCII.
        let has_cookie = headers.get_all(header::COOKIE).iter().any(|line| {
            let line = String::from_utf8_lossy(line.as_bytes());
            let mut cookies = line.split(';').filter_map(|cookie| cookie.trim().split_once('='));
            cookies.any(|(name, value)| name == self.cookie_name() && is_token(value))
        });
        if has_cookie { Verdict::ByCookie } else { Verdict::NoToken }
    }
}

/// Stands before every route, and adds the headers that every reply has.
pub async fn guard(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    let mut response = match access.judge(request.uri(), request.headers()) {
        Verdict::ByToken => {
            let cookie = format!("{}={}; Path=/; HttpOnly; SameSite=Strict", access.cookie_name(), access.token);
            ([(header::SET_COOKIE, cookie)], next.run(request).await).into_response()
        }
        Verdict::ByCookie => next.run(request).await,
        Verdict::WrongHost => {
            (StatusCode::FORBIDDEN, format!("This server answers only to 127.0.0.1:{}.\n", access.port)).into_response()
        }
        Verdict::NoToken => {
            let advice = "Open the address that `helm-operator ui` printed. Its token is new at each start.\n";
            (StatusCode::FORBIDDEN, advice).into_response()
        }
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    #[test]
    fn a_request_needs_our_host_and_the_token_or_its_cookie() {
        let access = Access { port: 8800, token: "abcd".into() };
        let cases = [
            ("127.0.0.1:8800", "/?token=abcd", "", ByToken),
            ("127.0.0.1:8800", "/a?q=x&token=abcd", "helm-operator-ui-8800=old", ByToken),
            ("127.0.0.1:8800", "/", "other=é; helm-operator-ui-8800=abcd", ByCookie),
            ("127.0.0.1:8800", "/?token=old", "helm-operator-ui-8800=abcd", ByCookie),
            ("127.0.0.1:8800", "/", "", NoToken),
            ("127.0.0.1:8800", "/?token=", "helm-operator-ui-8800=", NoToken),
            ("127.0.0.1:8800", "/?token=abc", "helm-operator-ui-8800=abcde", NoToken),
            ("127.0.0.1:8800", "/?q=abcd", "helm-operator-ui-8801=abcd", NoToken),
            ("example.test:8800", "/?token=abcd", "", WrongHost),
            ("127.0.0.1:8800.example.test", "/?token=abcd", "", WrongHost),
            ("127.0.0.1", "/", "helm-operator-ui-8800=abcd", WrongHost),
            ("", "/?token=abcd", "", WrongHost),
        ];
        for (host, path, cookie, expected) in cases {
            let headers = [(header::HOST, host), (header::COOKIE, cookie)];
            let headers = headers.map(|(name, text)| (name, HeaderValue::from_bytes(text.as_bytes()).unwrap()));
            let verdict = access.judge(&path.parse().unwrap(), &HeaderMap::from_iter(headers));
            assert_eq!(verdict, expected, "{host} {path} {cookie}");
        }
    }
}
