//! A certificate authority that only commands trust, so that the proxy can read their requests for packages.
//!
//! Package managers thus use their indexes' real URLs, which they write into lock files and caches. The key lives
//! in this process's memory alone.

use std::sync::Arc;

use chrono::{Datelike, Utc};
use moka::future::Cache;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

const MAX_CACHED_HOSTS: u64 = 100;

pub struct CertificateAuthority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    acceptors: Cache<String, TlsAcceptor>,
}

impl CertificateAuthority {
    pub fn new() -> anyhow::Result<Self> {
        let mut params = certificate_params("ratchetd's package proxy", Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self {
            issuer: CertifiedIssuer::self_signed(params, KeyPair::generate()?)?,
            acceptors: Cache::new(MAX_CACHED_HOSTS),
        })
    }

    /// Returns the authority's own certificate, for commands to trust.
    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    /// Returns an acceptor that answers a TLS handshake as `host`.
    pub async fn acceptor(&self, host: &str) -> anyhow::Result<TlsAcceptor> {
        if let Some(cached) = self.acceptors.get(host).await {
            return Ok(cached);
        }
        let name = host.trim_matches(['[', ']']).to_owned();
        let mut params = certificate_params("ratchetd", vec![name])?;
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.into()];
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        let acceptor = TlsAcceptor::from(Arc::new(config));
        self.acceptors
            .insert(host.to_owned(), acceptor.clone())
            .await;
        Ok(acceptor)
    }
}

fn certificate_params(
    common_name: &str,
    hosts: Vec<String>,
) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    let year = Utc::now().year();
    params.not_before = rcgen::date_time_ymd(year - 1, 1, 1);
    params.not_after = rcgen::date_time_ymd(year + 10, 1, 1);
    Ok(params)
}
