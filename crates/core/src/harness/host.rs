//! A host that a command or a link check may reach.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

/// `name`, `*.name`, an address or a range. Only a range takes no `:port`; without one, 80 and 443 are meant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    written: String,
    pattern: Pattern,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
enum Pattern {
    Name(String),
    /// With its leading dot.
    Suffix(String),
    Addresses(IpNet),
}

impl HostRule {
    fn has_port(&self, port: u16) -> bool {
        self.port
            .map_or(matches!(port, 80 | 443), |listed| listed == port)
    }

    /// Whether it is for a server on this machine's loopback.
    pub fn is_loopback(&self) -> bool {
        let port = self.port.unwrap_or(80);
        match &self.pattern {
            Pattern::Addresses(range) if range.addr().is_loopback() => true,
            Pattern::Addresses(_) | Pattern::Name(_) | Pattern::Suffix(_) => {
                self.lists(Ipv4Addr::LOCALHOST.into(), port)
            }
        }
    }

    /// Whether `url` is for this host.
    pub fn names(&self, url: &Url) -> bool {
        let port = url.port_or_known_default().unwrap_or_default();
        match (url.host(), &self.pattern) {
            (Some(Host::Domain(host)), Pattern::Name(name)) => host == name && self.has_port(port),
            (Some(Host::Domain(host)), Pattern::Suffix(suffix)) => {
                host.ends_with(suffix) && self.has_port(port)
            }
            (Some(Host::Ipv4(ip)), _) => self.lists(ip.into(), port),
            (Some(Host::Ipv6(ip)), _) => self.lists(ip.into(), port),
            (Some(Host::Domain(_)), Pattern::Addresses(_)) | (None, _) => false,
        }
    }

    /// Whether it lists the address itself. A name does not, since whoever owns it can point it anywhere.
    pub fn lists(&self, ip: IpAddr, port: u16) -> bool {
        self.has_port(port)
            && match &self.pattern {
                Pattern::Addresses(range) => range.contains(&ip),
                Pattern::Name(name) => name == "localhost" && ip.is_loopback(),
                Pattern::Suffix(_) => false,
            }
    }
}

impl TryFrom<String> for HostRule {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        const FORMS: &str = "write a host as \"example.com\", \"*.example.com\", \"10.0.0.5:8080\" or \"10.0.0.0/8\"";
        let text = written.trim();
        if let Ok(range) = text.parse() {
            return Ok(Self {
                pattern: Pattern::Addresses(range),
                port: None,
                written,
            });
        }
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| FORMS)?)),
            None => (text, None),
        };
        let pattern = match Host::parse(host.trim_start_matches("*.")).map_err(|_| FORMS)? {
            Host::Domain(name) if name.contains('*') => return Err(FORMS),
            Host::Domain(name) if host.starts_with("*.") => Pattern::Suffix(format!(".{name}")),
            Host::Domain(name) => Pattern::Name(name),
            Host::Ipv4(ip) => Pattern::Addresses(IpAddr::from(ip).into()),
            Host::Ipv6(ip) => Pattern::Addresses(IpAddr::from(ip).into()),
        };
        Ok(Self {
            pattern,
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
    fn a_rule_names_its_host_and_no_look_alike() {
        let names = |rule: &str, url: &str| {
            HostRule::try_from(rule.to_owned())
                .unwrap()
                .names(&url.parse().unwrap())
        };
        assert!(
            names("Example.com", "https://EXAMPLE.com/x")
                && names("*.example.com", "http://a.b.example.com")
        );
        for url in [
            "https://example.com:8443",
            "https://a.example.com",
            "https://example.com.evil.test",
            "https://example.com@evil.test",
        ] {
            assert!(!names("example.com", url), "{url}");
        }
        assert!(!names("*.example.com", "https://badexample.com"));
        assert!(
            ["https://example.com", "*", "a/b", ""]
                .iter()
                .all(|rule| HostRule::try_from((*rule).to_owned()).is_err())
        );
    }
}
