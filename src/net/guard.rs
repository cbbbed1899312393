//! Keeps requests away from private addresses, when a model, a repository or a redirect chose the URL.
//!
//! A name is resolved once, its addresses are checked, and those same addresses are the ones connected to.

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;
use std::time::Duration;

use ipnet::IpNet;
use ratchetd_core::harness::HostRule;
use url::{Host, Url};

const MAX_REDIRECTS: usize = 5;
pub const TIMEOUT: Duration = Duration::from_secs(20);

/// Loopback, private, link-local, shared, reserved and multicast ranges, and those that tunnel to IPv4.
static NON_PUBLIC_RANGES: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
        192.168.0.0/16 198.18.0.0/15 224.0.0.0/3 ::/3 2001::/32 2002::/16 4000::/2 8000::/1";
    ranges
        .split_whitespace()
        .map(|range| range.parse().expect("the range is valid"))
        .collect()
});

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is not a public address, and is not listed")]
    Refused(IpAddr),
    #[error("{0}")]
    Failed(String),
}

fn is_allowed(address: SocketAddr, listed: &[HostRule]) -> bool {
    let ip = address.ip().to_canonical();
    !NON_PUBLIC_RANGES.iter().any(|range| range.contains(&ip))
        || listed.iter().any(|rule| rule.lists(ip, address.port()))
}

/// Resolves the host of `url`, and returns those of its addresses that are public or `listed`.
pub async fn resolve(url: &Url, listed: &[HostRule]) -> Result<Vec<SocketAddr>, Error> {
    let is_http = matches!(url.scheme(), "http" | "https");
    let (host, port) = match (url.host(), url.port_or_known_default()) {
        (Some(host), Some(port)) if is_http => (host, port),
        _ => return Err(Error::Failed("it is not an HTTP URL".to_owned())),
    };
    let all: Vec<SocketAddr> = match host {
        Host::Ipv4(ip) => vec![(ip, port).into()],
        Host::Ipv6(ip) => vec![(ip, port).into()],
        Host::Domain(name) => tokio::net::lookup_host((name, port))
            .await
            .into_iter()
            .flatten()
            .collect(),
    };
    let allowed: Vec<SocketAddr> = all
        .iter()
        .copied()
        .filter(|address| is_allowed(*address, listed))
        .collect();
    match all.first() {
        None => Err(Error::Failed(format!("{host} has no address"))),
        Some(refused) if allowed.is_empty() => Err(Error::Refused(refused.ip())),
        Some(_) => Ok(allowed),
    }
}

/// Sends a GET with no credentials, and checks the address again at each redirect. The caller reads the body.
pub async fn get(url: Url, listed: &[HostRule]) -> Result<reqwest::Response, Error> {
    get_following_redirects(url, listed, Scope::Public, TIMEOUT).await
}

/// Does what [`get`] does, but refuses every host that is not `listed`.
pub async fn get_listed(url: Url, listed: &[HostRule]) -> Result<reqwest::Response, Error> {
    get_following_redirects(url, listed, Scope::Listed, TIMEOUT).await
}

/// Does what [`get`] does, on behalf of a configured `service`. Its own host may be private, or behind a proxy.
pub async fn get_from(
    service: &Url,
    url: Url,
    timeout: Duration,
) -> Result<reqwest::Response, Error> {
    let service_rule = host_rule(service);
    get_following_redirects(
        url,
        service_rule.as_slice(),
        Scope::PublicAndService(service),
        timeout,
    )
    .await
}

/// Returns the rule that names the host and port of `url`.
fn host_rule(url: &Url) -> Option<HostRule> {
    let host = url.host_str()?;
    let port = url.port_or_known_default()?;
    HostRule::try_from(format!("{host}:{port}")).ok()
}

/// Which hosts a request, and each of its redirects, may go to.
#[derive(Clone, Copy)]
enum Scope<'a> {
    Public,
    Listed,
    PublicAndService(&'a Url),
}

/// Whether `url` has the origin of `service`, or is the same host on HTTPS.
fn is_same_service(url: &Url, service: &Url) -> bool {
    url.origin() == service.origin()
        || (url.scheme() == "https" && url.port().is_none() && url.host() == service.host())
}

async fn get_following_redirects(
    mut url: Url,
    listed: &[HostRule],
    scope: Scope<'_>,
    timeout: Duration,
) -> Result<reqwest::Response, Error> {
    let failed = |error| Error::Failed(super::unreachable("its server", error).to_string());
    for _ in 0..=MAX_REDIRECTS {
        let client = match scope {
            Scope::Listed if !listed.iter().any(|rule| rule.names(&url)) => {
                return Err(Error::Failed(format!(
                    "{} is not a listed host",
                    url.origin().ascii_serialization()
                )));
            }
            Scope::PublicAndService(service) if is_same_service(&url, service) => {
                super::builder(&url)
            }
            Scope::Public | Scope::Listed | Scope::PublicAndService(_) => {
                let addresses = resolve(&url, listed).await?;
                // A proxy would resolve the name again, unchecked.
                super::builder(&url)
                    .no_proxy()
                    .resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses)
            }
        };
        let client = client.timeout(timeout).build().map_err(failed)?;
        let response = client.get(url.clone()).send().await.map_err(failed)?;
        match super::redirect_target(&response, &url) {
            Some(next) => url = next,
            None => return Ok(response),
        }
    }
    Err(Error::Failed("it redirects too often".to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(address: &str, listed: &[&str]) -> bool {
        let listed: Vec<HostRule> = listed
            .iter()
            .map(|rule| (*rule).to_owned().try_into().unwrap())
            .collect();
        is_allowed(address.parse().unwrap(), &listed)
    }

    #[test]
    fn only_public_addresses_pass_by_themselves() {
        for address in [
            "8.8.8.8:443",
            "172.32.0.1:80",
            "[2606:4700::1]:443",
            "[::ffff:8.8.8.8]:80",
        ] {
            assert!(allowed(address, &[]), "{address}");
        }
        let v4 = [
            "0.0.0.0",
            "127.9.9.9",
            "10.1.1.1",
            "172.31.0.1",
            "192.168.0.1",
            "169.254.169.254",
            "100.100.100.200",
            "255.255.255.255",
        ];
        let v6 = [
            "[::]",
            "[::1]",
            "[fe80::1]",
            "[fd00:ec2::254]",
            "[::ffff:127.0.0.1]",
            "[64:ff9b::a00:1]",
            "[2002:a00:1::]",
            "[ff02::1]",
        ];
        for ip in v4.into_iter().chain(v6) {
            assert!(
                !allowed(&format!("{ip}:80"), &["example.com", "*.example.com"]),
                "{ip}"
            );
        }
    }

    #[test]
    fn a_configured_host_is_trusted_on_its_own_port_and_on_https() {
        let is_service = |url: &str| {
            is_same_service(
                &url.parse().unwrap(),
                &"http://wiki.test/a".parse().unwrap(),
            )
        };
        assert!(is_service("http://wiki.test/b") && is_service("https://wiki.test/a"));
        assert!(
            !is_service("http://wiki.test:81/a")
                && !is_service("https://wiki.test:81/a")
                && !is_service("https://a.wiki.test/")
        );
    }

    #[test]
    fn a_listed_address_passes_on_its_port_alone() {
        assert!(
            allowed("10.1.2.3:443", &["10.1.0.0/16"]) && !allowed("10.2.0.1:443", &["10.1.0.0/16"])
        );
        assert!(
            allowed("127.0.0.1:5000", &["127.0.0.1:5000"])
                && !allowed("127.0.0.1:5001", &["127.0.0.1:5000"])
        );
        assert!(
            allowed("[::1]:5000", &["localhost:5000"]) && !allowed("127.0.0.1:22", &["localhost"])
        );
    }
}
