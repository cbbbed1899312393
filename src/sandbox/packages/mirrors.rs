//! The machine's settings for its package managers. Commands get them without their credentials.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use secrecy::SecretString;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use super::index::{self, Ecosystem, Index};
use super::{cargo, go, npm, python};
use crate::config::read_text;
use crate::net;

/// The variables by which programs are told which authorities to trust.
pub const CERTIFICATE_VARIABLES: [&str; 8] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "CARGO_HTTP_CAINFO",
    "GIT_SSL_CAINFO",
];

#[derive(Default)]
pub struct Mirrors {
    pub(super) indexes: Vec<Index>,
    /// For a command's environment.
    pub variables: BTreeMap<String, String>,
    /// For a command's home folder, by their paths in it.
    pub files: BTreeMap<&'static str, String>,
    /// Local folders of packages.
    pub readable: Vec<PathBuf>,
}

/// Where the settings are read from.
pub(super) struct Machine {
    pub variables: BTreeMap<String, String>,
}

impl Mirrors {
    /// `overrides` are the agent's own variables, which win over the machine's.
    pub fn read(overrides: &BTreeMap<String, String>) -> Self {
        let mut machine = Machine::current();
        machine.variables.extend(overrides.clone());
        Self::of(&machine)
    }

    pub(super) fn of(machine: &Machine) -> Self {
        let mut mirrors = Self::default();
        python::configure(machine, &mut mirrors);
        npm::configure(machine, &mut mirrors);
        cargo::configure(machine, &mut mirrors);
        go::configure(machine, &mut mirrors);
        for index in &mut mirrors.indexes {
            if index.authorization.is_none() {
                index.authorization = machine.netrc_login(index.url.host_str().unwrap_or_default());
            }
        }
        mirrors
    }

    /// Adds the index at `written`, and returns the URL for commands. Anything but an HTTP URL stays as it is.
    pub(super) fn add(&mut self, ecosystem: Ecosystem, written: &str, is_main: bool) -> String {
        let Some(index) = Index::parse(ecosystem, written, is_main) else {
            let folder = Path::new(written.trim_start_matches("file://"));
            if folder.is_absolute() {
                self.readable.push(folder.to_owned());
            }
            return written.to_owned();
        };
        // Lock files hold the URL as it was written, so a slash is neither added nor taken away.
        let url = match written.ends_with('/') {
            true => index.url.to_string(),
            false => index.url.as_str().trim_end_matches('/').to_owned(),
        };
        self.indexes.push(index);
        url
    }

    pub fn has_tokens(&self) -> bool {
        self.indexes.iter().any(|it| it.authorization.is_some())
    }

    pub fn has_index_on_loopback(&self) -> bool {
        self.indexes.iter().any(|it| net::is_loopback(&it.url))
    }

    /// Every authority that this machine trusts, as PEM.
    pub fn certificates() -> &'static str {
        static ALL: LazyLock<String> = LazyLock::new(|| {
            let mut all = rustls_native_certs::load_native_certs().certs;
            for extra in extra_certificates() {
                if !all.contains(extra) {
                    all.push(extra.clone());
                }
            }
            let encode = |der: &CertificateDer| pem::encode(&pem::Pem::new("CERTIFICATE", &**der));
            all.iter().map(encode).collect()
        });
        &ALL
    }
}

/// The authorities that the package managers' own settings add to the system's.
pub(super) fn extra_certificates() -> &'static [CertificateDer<'static>] {
    static EXTRA: LazyLock<Vec<CertificateDer<'static>>> = LazyLock::new(|| {
        let machine = Machine::current();
        let named = CERTIFICATE_VARIABLES.map(|name| machine.variable(name));
        let mut files: Vec<String> = named.into_iter().flatten().collect();
        files.extend(python::certificate_file(&machine));
        files.extend(npm::certificate_file(&machine));
        files.extend(cargo::certificate_file(&machine));
        files.sort();
        files.dedup();
        let read = files.iter().flat_map(CertificateDer::pem_file_iter);
        read.flatten().flatten().collect()
    });
    &EXTRA
}

impl Machine {
    fn current() -> Self {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self {
            variables: variables.collect(),
        }
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        let value = self.variables.get(name)?;
        (!value.is_empty()).then(|| value.clone())
    }

    /// The text of the file at `path`, which may start with `~/`. It is empty if there is none.
    pub fn read(&self, path: &str) -> String {
        let path = match (path.strip_prefix("~/"), self.variable("HOME")) {
            (Some(rest), Some(home)) => Path::new(&home).join(rest),
            _ => PathBuf::from(path),
        };
        read_text(&path).unwrap_or_default()
    }

    /// The file `name` in the user's folder of settings.
    pub fn read_settings(&self, name: &str) -> String {
        let folder = self.variable("XDG_CONFIG_HOME");
        self.read(&format!(
            "{}/{name}",
            folder.as_deref().unwrap_or("~/.config")
        ))
    }

    fn netrc_login(&self, host: &str) -> Option<SecretString> {
        let text = self.read(self.variable("NETRC").as_deref().unwrap_or("~/.netrc"));
        let words: Vec<&str> = text.split_whitespace().collect();
        let mut entries = words.split(|word| matches!(*word, "machine" | "default"));
        let entry = entries.find(|entry| entry.first() == Some(&host))?;
        let field = |name: &str| entry.windows(2).find(|it| it[0] == name).map(|it| it[1]);
        Some(index::basic(
            field("login").unwrap_or_default(),
            field("password")?,
        ))
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    fn mirrors(variables: &[(&str, &str)], files: &[(&str, &str)]) -> Mirrors {
        let home = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = home.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let variables = [variables, &[("HOME", home.path().to_str().unwrap())]].concat();
        let variables = variables
            .iter()
            .map(|(a, b)| (a.to_string(), b.to_string()));
        Mirrors::of(&Machine {
            variables: variables.collect(),
        })
    }

    fn token_of(mirrors: &Mirrors, url: &str) -> Option<String> {
        let index = mirrors.indexes.iter().find(|it| it.url.as_str() == url);
        let token = index.expect(url).authorization.as_ref()?;
        Some(token.expose_secret().to_owned())
    }

    #[test]
    fn commands_get_each_mirror_and_none_of_its_credentials() {
        let mirrors = mirrors(
            &[
                ("NPM_TOKEN", "hush1"),
                ("GOPROXY", "https://go:hush2@go.test,direct"),
            ],
            &[
                (
                    ".config/pip/pip.conf",
                    "\u{feff}[global]\r\nindex_url = https://me:hush3@py.test/simple\r\nextra-index-url =\r\n  https://a.test/s\r\n  https://b.test/s\r\n",
                ),
                (".netrc", "machine b.test\n login me password hush4\n"),
                (
                    ".npmrc",
                    "; ours\nregistry = https://js.test/npm/\n@acme:registry=https://acme.test\n//js.test/:_authToken=${NPM_TOKEN}\n",
                ),
                (
                    ".cargo/config.toml",
                    "source.crates-io.replace-with = 'ours'\nregistries.ours.index = 'sparse+https://rs.test/i/'",
                ),
                (".cargo/credentials.toml", "registries.ours.token = 'hush5'"),
            ],
        );
        let tokens = [
            ("https://js.test/npm/", Some("Bearer hush1")),
            ("https://acme.test/", None),
            ("https://go.test/", Some("Basic Z286aHVzaDI=")),
            ("https://py.test/simple/", Some("Basic bWU6aHVzaDM=")),
            ("https://a.test/s/", None),
            ("https://b.test/s/", Some("Basic bWU6aHVzaDQ=")),
            ("https://rs.test/i/", Some("hush5")),
        ];
        for (url, token) in tokens {
            assert_eq!(token_of(&mirrors, url).as_deref(), token, "{url}");
        }
        let given = format!("{:?} {:?}", mirrors.variables, mirrors.files);
        assert!(!given.contains("hush"), "{given}");
        for (url, _) in tokens {
            assert!(given.contains(url.trim_end_matches('/')), "{url}: {given}");
        }
    }

    #[test]
    fn a_variable_wins_over_a_file() {
        let mirrors = mirrors(
            &[("PIP_INDEX_URL", "https://new.test/simple")],
            &[(".pip/pip.conf", "[global]\nindex-url = https://old.test")],
        );
        for name in ["PIP_INDEX_URL", "UV_DEFAULT_INDEX"] {
            assert_eq!(mirrors.variables[name], "https://new.test/simple");
        }
    }
}
