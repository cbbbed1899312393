//! Chooses whether a command gets a proxy, and tells its programs how to use the network that they have.

use std::collections::BTreeMap;
use std::io;

use ratchetd_core::harness::{Grants, HostRule, Unlisted};

use super::Place;
use super::packages::{CERTIFICATE_VARIABLES, Mirrors};
use super::proxy::{self, Authority};
use crate::config::Sandbox;

const LOOPBACK: &str = "localhost,127.0.0.1,::1";
/// A package manager that has no network should say so at once, and use what it has.
const OFFLINE: [(&str, &str); 6] = [
    ("PIP_RETRIES", "0"),
    ("UV_OFFLINE", "1"),
    ("npm_config_offline", "true"),
    ("YARN_ENABLE_OFFLINE_MODE", "1"),
    ("CARGO_NET_OFFLINE", "true"),
    ("GOPROXY", "off"),
];
/// These would ask for things that are not packages.
const QUIET: [(&str, &str); 4] = [
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("npm_config_audit", "false"),
    ("npm_config_fund", "false"),
    ("npm_config_update_notifier", "false"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    Offline,
    /// Nothing of ours stands between the command and the machine's network.
    Direct,
    /// The proxy passes its hosts, its packages, and these besides.
    Proxied(Unlisted),
}

impl Network {
    pub fn choose(grants: &Grants, sandbox: &Sandbox, mirrors: &Mirrors) -> Self {
        let has_hosts = !grants.hosts.is_empty();
        // Only the daemon holds the credentials for a private index, or for the machine's own proxy.
        let needs_daemon = grants.packages && (mirrors.has_tokens() || proxy::has_machine_proxy());
        if grants.direct_network || (sandbox.is_off && !has_hosts) {
            match needs_daemon {
                true => Self::Proxied(Unlisted::Any),
                false => Self::Direct,
            }
        } else if !sandbox.wrapper.is_empty() && !has_hosts {
            // A wrapper's container may have no way to the daemon.
            Self::Direct
        } else if has_hosts || grants.packages || grants.unlisted != Unlisted::Refused {
            Self::Proxied(grants.unlisted)
        } else {
            Self::Offline
        }
    }

    /// The variables for a command in `place`. It writes the certificates that they name.
    pub fn variables(
        self,
        grants: &Grants,
        mirrors: &Mirrors,
        authority: &Authority,
        place: &Place,
    ) -> io::Result<BTreeMap<String, String>> {
        let mut variables = mirrors.variables.clone();
        let mut set = |name: &str, value: &str| variables.insert(name.to_owned(), value.to_owned());
        for (name, value) in QUIET {
            set(name, value);
        }
        let certificates = match self {
            Self::Offline => {
                for (name, value) in OFFLINE {
                    set(name, value);
                }
                return Ok(variables);
            }
            Self::Direct => Mirrors::certificates().to_owned(),
            Self::Proxied(Unlisted::Refused) if grants.hosts.is_empty() => authority.pem(),
            Self::Proxied(_) => authority.pem() + Mirrors::certificates(),
        };
        if self == Self::Proxied(Unlisted::Refused) {
            // The checksum database is asked for more than names and versions. `go.sum` still binds.
            set("GONOSUMDB", "*");
        }
        // If the machine's loopback is wanted, the proxy tells its servers from the command's own.
        let wants_loopback =
            mirrors.has_index_on_loopback() || grants.hosts.iter().any(HostRule::is_loopback);
        if self != Self::Direct && !wants_loopback {
            set("no_proxy", LOOPBACK);
            set("NO_PROXY", LOOPBACK);
        }
        let file = place.certificates();
        std::fs::write(&file, certificates)?;
        for name in CERTIFICATE_VARIABLES {
            set(name, &file.to_string_lossy());
        }
        Ok(variables)
    }
}
