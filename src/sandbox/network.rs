//! Chooses whether a command gets a proxy, and tells its programs how to use the network that they have.

use std::collections::BTreeMap;
use std::io;

use ratchetd_core::harness::{Grants, HostRule, Unlisted};

use super::folders::CommandFolders;
use super::packages::{CERTIFICATE_VARIABLES, Mirrors, trusted_certificates_pem};
use super::proxy::{self, CertificateAuthority};
use crate::config::Sandbox;

const LOOPBACK_HOSTS: &str = "localhost,127.0.0.1,::1";
/// A package manager that has no network should say so at once, and use what it has.
const OFFLINE_VARIABLES: [(&str, &str); 6] = [
    ("PIP_RETRIES", "0"),
    ("UV_OFFLINE", "1"),
    ("npm_config_offline", "true"),
    ("YARN_ENABLE_OFFLINE_MODE", "1"),
    ("CARGO_NET_OFFLINE", "true"),
    ("GOPROXY", "off"),
];
/// These turn off requests that are not for packages, which the proxy would refuse.
const QUIET_VARIABLES: [(&str, &str); 4] = [
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("npm_config_audit", "false"),
    ("npm_config_fund", "false"),
    ("npm_config_update_notifier", "false"),
];

/// How a command reaches the network.
#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    Offline,
    /// The command uses the machine's network, with no proxy of ours.
    Direct,
    /// The proxy passes the command's granted hosts and its packages. The value says which other hosts it passes.
    Proxied(Unlisted),
}

impl Network {
    pub fn choose(grants: &Grants, sandbox: &Sandbox, mirrors: &Mirrors) -> Self {
        let has_hosts = !grants.hosts.is_empty();
        // Only the daemon holds the credentials for a private index, or for the machine's own proxy.
        let needs_daemon = grants.packages && (mirrors.has_tokens() || proxy::has_machine_proxy());
        if grants.direct_network || (sandbox.is_off && !has_hosts) {
            if needs_daemon {
                Self::Proxied(Unlisted::Any)
            } else {
                Self::Direct
            }
        } else if !sandbox.wrapper.is_empty() && !has_hosts {
            // A wrapper's container may be unable to reach the daemon.
            Self::Direct
        } else if has_hosts || grants.packages || grants.unlisted != Unlisted::Refused {
            Self::Proxied(grants.unlisted)
        } else {
            Self::Offline
        }
    }

    /// Writes the command's file of trusted certificates, and returns the variables that describe this network.
    pub fn prepare(
        self,
        grants: &Grants,
        mirrors: &Mirrors,
        authority: &CertificateAuthority,
        folders: &CommandFolders,
    ) -> io::Result<BTreeMap<String, String>> {
        let mut variables = mirrors.variables.clone();
        let mut set = |name: &str, value: &str| variables.insert(name.to_owned(), value.to_owned());
        for (name, value) in QUIET_VARIABLES {
            set(name, value);
        }
        let certificates = match self {
            Self::Offline => {
                for (name, value) in OFFLINE_VARIABLES {
                    set(name, value);
                }
                return Ok(variables);
            }
            Self::Direct => trusted_certificates_pem().to_owned(),
            Self::Proxied(Unlisted::Refused) if grants.hosts.is_empty() => authority.pem(),
            Self::Proxied(_) => authority.pem() + trusted_certificates_pem(),
        };
        if self == Self::Proxied(Unlisted::Refused) {
            // Requests to Go's checksum database carry more than names and versions. `go.sum` is still enforced.
            set("GONOSUMDB", "*");
        }
        // A command that needs the machine's loopback sends those requests to the proxy too, which can tell the
        // machine's servers from the command's own.
        let wants_loopback =
            mirrors.has_index_on_loopback() || grants.hosts.iter().any(HostRule::is_loopback);
        if self != Self::Direct && !wants_loopback {
            set("no_proxy", LOOPBACK_HOSTS);
            set("NO_PROXY", LOOPBACK_HOSTS);
        }
        let file = folders.certificates();
        std::fs::write(&file, certificates)?;
        for name in CERTIFICATE_VARIABLES {
            set(name, &file.to_string_lossy());
        }
        Ok(variables)
    }
}
