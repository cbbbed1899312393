//! Rules for the hosts that a command, a link check or a tool may reach.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

/// A host as `name`, `*.name`, an address or a range of addresses. All but a range can have a `:port`, and without
/// one the ports are 80 and 443.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    /// The rule as the operator wrote it, which is also its stored form.
    written: String,
    matcher: HostMatcher,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
enum HostMatcher {
    Name(String),
    /// The suffix includes its leading dot.
    Suffix(String),
    Addresses(IpNet),
}

impl HostRule {
    fn allows_port(&self, port: u16) -> bool {
        match self.port {
            Some(listed) => listed == port,
            None => matches!(port, 80 | 443),
        }
    }

    /// Whether the rule is for a server on this machine's loopback interface.
    pub fn is_loopback(&self) -> bool {
        let port = self.port.unwrap_or(80);
        match &self.matcher {
            HostMatcher::Addresses(range) if range.addr().is_loopback() => true,
            HostMatcher::Addresses(_) | HostMatcher::Name(_) | HostMatcher::Suffix(_) => {
                self.lists(Ipv4Addr::LOCALHOST.into(), port)
            }
        }
    }

    /// Whether the host and port of `url` match the rule.
    pub fn names(&self, url: &Url) -> bool {
        let port = url.port_or_known_default().unwrap_or_default();
        match (url.host(), &self.matcher) {
            (Some(Host::Domain(host)), HostMatcher::Name(name)) => {
                host == name && self.allows_port(port)
            }
            (Some(Host::Domain(host)), HostMatcher::Suffix(suffix)) => {
                host.ends_with(suffix) && self.allows_port(port)
            }
            (Some(Host::Ipv4(ip)), _) => self.lists(ip.into(), port),
            (Some(Host::Ipv6(ip)), _) => self.lists(ip.into(), port),
            (Some(Host::Domain(_)), HostMatcher::Addresses(_)) | (None, _) => false,
        }
    }

    /// Whether the rule lists the address itself. A name other than `localhost` never does, because its owner can
    /// point it anywhere.
    pub fn lists(&self, ip: IpAddr, port: u16) -> bool {
        self.allows_port(port)
            && match &self.matcher {
                HostMatcher::Addresses(range) => range.contains(&ip),
                HostMatcher::Name(name) => name == "localhost" && ip.is_loopback(),
                HostMatcher::Suffix(_) => false,
            }
    }
}

impl TryFrom<String> for HostRule {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        const EXPECTED: &str = "write a host as \"example.com\", \"*.example.com\", \"10.0.0.5:8080\" or \"10.0.0.0/8\"";
        let text = written.trim();
        if let Ok(range) = text.parse() {
            return Ok(Self {
                matcher: HostMatcher::Addresses(range),
                port: None,
                written,
            });
        }
        let (host, port) = match text.rsplit_once(':') {
            // The last colon of an IPv6 address in brackets starts no port.
            Some((host, port)) if !text.ends_with(']') => {
                (host, Some(port.parse().map_err(|_| EXPECTED)?))
            }
            _ => (text, None),
        };
        let matcher = match Host::parse(host.trim_start_matches("*.")).map_err(|_| EXPECTED)? {
            Host::Domain(name) if name.contains('*') => return Err(EXPECTED),
            Host::Domain(name) if host.starts_with("*.") => HostMatcher::Suffix(format!(".{name}")),
            Host::Domain(name) => HostMatcher::Name(name),
            Host::Ipv4(ip) => HostMatcher::Addresses(IpAddr::from(ip).into()),
            Host::Ipv6(ip) => HostMatcher::Addresses(IpAddr::from(ip).into()),
        };
        Ok(Self {
            matcher,
            port,
            written,
        })
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        rule.written
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_matches_its_host_and_no_look_alike() {
        let matches = |rule: &str, url: &str| {
            HostRule::try_from(rule.to_owned())
                .unwrap()
                .names(&url.parse().unwrap())
        };
        assert!(
            matches("Example.com", "https://EXAMPLE.com/x")
                && matches("*.example.com", "http://a.b.example.com")
        );
        for url in [
            "https://example.com:8443",
            "https://a.example.com",
            "https://example.com.evil.test",
            "https://example.com@evil.test",
        ] {
            assert!(!matches("example.com", url), "{url}");
        }
        assert!(!matches("*.example.com", "https://badexample.com"));
        assert!(
            ["https://example.com", "*", "a/b", ""]
                .iter()
                .all(|rule| HostRule::try_from((*rule).to_owned()).is_err())
        );
    }
}
