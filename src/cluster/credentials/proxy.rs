//! Decides which proxy a cluster is reached through, as Go does.
//!
//! kube and hyper-util read `NO_PROXY` differently: between them they refuse a trailing comma, and ignore subdomains,
//! ports or `*.`.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

use super::Error;

/// `configured` is the cluster's `proxy-url`, which applies whatever the environment says.
pub fn choose(
    configured: Option<&str>,
    server: &Uri,
    env: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, Error> {
    if let Some(url) = configured {
        return parse(url, "`proxy-url`").map(Some);
    }
    let variable = |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&env).find(|text| !text.is_empty());
    let (name, default_port) =
        if server.scheme_str() == Some("https") { ("HTTPS_PROXY", 443) } else { ("HTTP_PROXY", 80) };
    let Some(url) = variable(name) else { return Ok(None) };

    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(default_port);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let no_proxy = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_loopback || no_proxy.split(',').any(|entry| covers(entry.trim(), &host, port)) {
        return Ok(None);
    }
    parse(&url, name).map(Some)
}

fn parse(url: &str, source: &'static str) -> Result<Uri, Error> {
    let url = if url.contains("://") { url.parse() } else { format!("http://{url}").parse() };
    let is_supported = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h"));
    url.ok().filter(is_supported).ok_or(Error::Proxy(source))
}

/// Whether one entry of `NO_PROXY` names the server.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':') {
        // The colons of a bare IPv6 address introduce no port.
        Some((name, only_port)) if entry.parse::<IpAddr>().is_err() => {
            if only_port.parse() != Ok(port) {
                return false;
            }
            name.trim_matches(['[', ']'])
        }
        _ => entry,
    };
    if address.is_some() {
        return name.parse().ok() == address;
    }
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(configured: Option<&str>, server: &str, variables: &[(&str, &str)]) -> String {
        let env = |name: &str| variables.iter().find(|(set, _)| *set == name).map(|(_, value)| value.to_string());
        match choose(configured, &server.parse().unwrap(), env) {
            Ok(proxy) => proxy.map_or("direct".into(), |proxy| proxy.to_string()),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        let cases = [
            ("https://api.corp.test", "", false),
            ("https://api.corp.test", "*", true),
            ("https://api.corp.test", "corp.test", true),
            ("https://api.corp.test", ".corp.test", true),
            ("https://api.corp.test", "*.corp.test", true),
            ("https://corp.test", ".corp.test", false),
            ("https://megacorp.test", "corp.test", false),
            ("https://API.corp.test", "localhost,, <local> , api.CORP.test ,", true),
            ("https://api.corp.test", "api.corp.test:443", true),
            ("https://api.corp.test:6443", "api.corp.test:443", false),
            ("https://10.1.2.3:6443", "10.0.0.0/8", true),
            ("https://10.1.2.3:6443", "10.1.2.3:6443", true),
            ("https://10.1.2.3:6443", "a.test,*", true),
            ("https://10.1.2.3:6443", "10.*,.3", false),
            ("https://[fd00::1]:6443", "fd00::1", true),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", true),
            ("https://[fd00::1]:6443", "fd00::/8", true),
            ("https://localhost:6443", "", true),
            ("https://127.0.0.2:6443", "", true),
            ("https://[::1]:6443", "", true),
        ];
        for (server, no_proxy, is_direct) in cases {
            let proxy = chosen(None, server, &[("HTTPS_PROXY", "proxy.test:3128"), ("no_proxy", no_proxy)]);
            assert_eq!(proxy, if is_direct { "direct" } else { "http://proxy.test:3128/" }, "{server} {no_proxy}");
        }
    }

    #[test]
    fn the_kubeconfigs_proxy_always_applies_and_a_variable_only_to_its_scheme() {
        let socks = "socks5://proxy.test:1080/";
        assert_eq!(chosen(Some(socks), "https://127.0.0.1", &[("NO_PROXY", "*")]), socks);
        assert_eq!(chosen(None, "https://api.test", &[("HTTPS_PROXY", ""), ("https_proxy", socks)]), socks);
        assert_eq!(chosen(None, "https://api.test", &[("HTTP_PROXY", socks)]), "direct");
        assert_eq!(chosen(None, "http://api.test", &[("HTTPS_PROXY", socks)]), "direct");
        assert_eq!(
            chosen(None, "https://api.test", &[("HTTPS_PROXY", "ftp://me:hunter2@proxy.test")]),
            "HTTPS_PROXY must be an http://, https:// or socks5:// URL"
        );
    }
}
