//! Which proxy a server is reached through, by the rules of Go's `net/http`, with no I/O.

use std::net::IpAddr;

use hyper::Uri;
use percent_encoding::percent_decode_str;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// HTTP's CONNECT, with or without TLS to the proxy.
    Connect,
    Socks5,
}

pub struct Proxy {
    pub protocol: Protocol,
    /// With a port, and with no credentials.
    pub address: Uri,
    /// A user and a password.
    pub credentials: Option<(String, String)>,
}

impl Proxy {
    /// A URL with no scheme is of an http proxy.
    pub fn parse(url: &str) -> Option<Proxy> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let scheme = scheme.to_ascii_lowercase();
        let (protocol, default_port) = match &*scheme {
            "http" => (Protocol::Connect, 80),
            "https" => (Protocol::Connect, 443),
            "socks5" | "socks5h" => (Protocol::Socks5, 1080),
            _ => return None,
        };
        let authority = rest.split('/').next()?;
        let (user_info, host) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
        let (host, port) = split_port(host);
        let port = port.map_or(Ok(default_port), str::parse::<u16>).ok().filter(|_| !host.is_empty())?;
        let credentials = user_info.map(|user_info| {
            let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
            (decoded(user), decoded(password))
        });
        Some(Proxy { protocol, address: format!("{scheme}://{host}:{port}").parse().ok()?, credentials })
    }

    /// The error is the name of a variable that applies to `server`, and has no proxy's URL.
    pub fn from_environment(
        server: &Uri,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Proxy>, &'static str> {
        let in_either_case = |name: &str| {
            [name.to_owned(), name.to_lowercase()].iter().filter_map(|it| variable(it)).find(|value| !value.is_empty())
        };
        let (name, default_port) =
            if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
        let host = unbracketed(server.host().unwrap_or_default()).to_ascii_lowercase();
        let port = server.port_u16().unwrap_or(default_port);
        let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.to_canonical().is_loopback());
        let exemptions = in_either_case("NO_PROXY").unwrap_or_default().to_ascii_lowercase();
        if is_local || exemptions.split(',').any(|entry| exempts(entry.trim(), &host, port)) {
            return Ok(None);
        }
        in_either_case(name).map(|url| Proxy::parse(&url).ok_or(name)).transpose()
    }
}

/// Whether an entry of `NO_PROXY` takes in a server. One that is malformed takes in none.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if entry == "*" {
        return true;
    }
    if let Some((network, prefix)) = entry.split_once('/') {
        return match (address, network.parse(), prefix.parse()) {
            (Some(address), Ok(network), Ok(prefix)) => is_in_network(address, network, prefix),
            _ => false,
        };
    }
    let (name, only_port) = split_port(entry);
    let is_host = match (address, name.strip_prefix("*.").or_else(|| name.strip_prefix('.'))) {
        (Some(address), _) => unbracketed(name).parse() == Ok(address),
        (None, Some(domain)) => is_subdomain(host, domain),
        (None, None) => !name.is_empty() && (host == name || is_subdomain(host, name)),
    };
    is_host && only_port.is_none_or(|only| only.parse() == Ok(port))
}

fn is_subdomain(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'))
}

fn is_in_network(address: IpAddr, network: IpAddr, prefix: u32) -> bool {
    match (address, network) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= prefix,
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= prefix,
        _ => false,
    }
}

/// An IPv6 address has a port only after its brackets.
fn split_port(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, Some(port)),
        _ => (text, None),
    }
}

fn unbracketed(host: &str) -> &str {
    host.trim_start_matches('[').trim_end_matches(']')
}

fn decoded(text: &str) -> String {
    String::from_utf8_lossy(&percent_decode_str(text).collect::<Vec<_>>()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, variables: &[(&str, &str)]) -> Result<Option<String>, &'static str> {
        let variable = |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, it)| it.to_string());
        Ok(Proxy::from_environment(&server.parse().unwrap(), variable)?.map(|proxy| proxy.address.to_string()))
    }

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (host, no_proxy, is_direct) in [
            ("api.corp.example", "", false),
            ("api.corp.example", "*", true),
            ("api.corp.example", "a.example, *", true),
            ("api.corp.example", ",, API.corp.example ,", true),
            ("api.corp.example", "corp.example", true),
            ("api.corp.example", ".corp.example", true),
            ("api.corp.example", "*.corp.example", true),
            ("api.corp.example", "orp.example,<local>,10.0.0.0/8,a/b,:443", false),
            ("corp.example", ".corp.example", false),
            ("api.corp.example", "corp.example:443", true),
            ("api.corp.example:6443", "corp.example:443", false),
            ("192.0.2.7:6443", "192.0.2.7", true),
            ("192.0.2.7:6443", "192.0.2.7:6443", true),
            ("192.0.2.7:6443", "192.0.2.7:443,2.7,192.0.2.8/29,192.0.2.7/33,::/0", false),
            ("192.0.2.7:6443", "192.0.2.0/29", true),
            ("192.0.2.7", "0.0.0.0/0", true),
            ("[2001:db8::1]:6443", "2001:db8::1", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("[2001:db8::1]:6443", "2001:db8::/32", true),
            ("[2001:db8::1]:6443", "2001:db9::/32", false),
            ("localhost:6443", "", true),
            ("127.0.0.2:6443", "", true),
            ("[::1]:6443", "", true),
        ] {
            let proxy = chosen(&format!("https://{host}"), &[("HTTPS_PROXY", "p:1"), ("no_proxy", no_proxy)]);
            assert_eq!(proxy.unwrap().is_none(), is_direct, "{host} with {no_proxy}");
        }
    }

    #[test]
    fn the_variable_is_that_of_the_servers_scheme_and_matters_only_where_it_applies() {
        let all = [("HTTPS_PROXY", ""), ("https_proxy", "a"), ("HTTP_PROXY", "b"), ("http_proxy", "c")];
        assert_eq!(chosen("https://s.example", &all), Ok(Some("http://a:80/".into())));
        assert_eq!(chosen("http://s.example", &all), Ok(Some("http://b:80/".into())));
        assert_eq!(chosen("https://s.example", &all[2..]), Ok(None));
        let bad = [("HTTPS_PROXY", "ftp://p"), ("NO_PROXY", "near.example")];
        assert_eq!(chosen("https://far.example", &bad), Err("HTTPS_PROXY"));
        assert_eq!(chosen("https://near.example", &bad), Ok(None));
    }

    #[test]
    fn a_url_gives_a_protocol_an_address_and_credentials() {
        for (url, protocol, address, credentials) in [
            ("p:3128", Protocol::Connect, "http://p:3128/", None),
            ("HTTPS://p/", Protocol::Connect, "https://p:443/", None),
            ("http://me:a%40b@c@[::1]:8", Protocol::Connect, "http://[::1]:8/", Some(("me", "a@b@c"))),
            ("socks5h://me@p", Protocol::Socks5, "socks5h://p:1080/", Some(("me", ""))),
        ] {
            let proxy = Proxy::parse(url).unwrap();
            let given = proxy.credentials.as_ref().map(|(user, password)| (&**user, &**password));
            assert_eq!((proxy.protocol, &*proxy.address.to_string(), given), (protocol, address, credentials));
        }
        assert!(["ftp://p", "http://", "http://p:port", "a b"].iter().all(|url| Proxy::parse(url).is_none()));
    }
}
