//! Collects the mirrors and the certificate authorities that this machine configures, over all ecosystems.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use super::machine::MachineSettings;
use super::mirrors::Mirrors;
use super::{cargo, go, npm, python};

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

impl Mirrors {
    /// Reads the machine's settings. `overrides` are the agent's own variables, which take precedence.
    pub fn read(overrides: &BTreeMap<String, String>) -> Self {
        let mut machine = MachineSettings::current();
        machine.variables.extend(overrides.clone());
        Self::from_settings(&machine)
    }

    fn from_settings(machine: &MachineSettings) -> Self {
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
}

/// Returns every certificate authority that this machine trusts.
pub fn trusted_certificates_pem() -> &'static str {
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

/// Returns the authorities that the package managers' own settings add to the system's.
pub fn extra_certificates() -> &'static [CertificateDer<'static>] {
    static EXTRA: LazyLock<Vec<CertificateDer<'static>>> = LazyLock::new(|| {
        let machine = MachineSettings::current();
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
            .map(|(name, value)| (name.to_string(), value.to_string()));
        Mirrors::from_settings(&MachineSettings {
            variables: variables.collect(),
        })
    }

    fn token_of(mirrors: &Mirrors, url: &str) -> Option<String> {
        let index = mirrors
            .indexes
            .iter()
            .find(|index| index.url.as_str() == url);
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
