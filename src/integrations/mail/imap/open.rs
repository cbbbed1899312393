//! Connects to an IMAP server, logs in and opens the account's folder.

use std::sync::Arc;

use async_imap::error::Error;
use async_imap::{Authenticator, Client, Session};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use ratchetd_core::fault::Fault;
use ratchetd_core::text::excerpt;
use secrecy::ExposeSecret;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use super::{Connection, Folder, MAX_ERROR_LEN, Search, connection_failed, with_timeout};
use crate::config::Server;
use crate::integrations::mail::account::{Account, Failure, Login};

/// These response codes of RFC 5530 mean that a later try may succeed.
const TRANSIENT_CODES: [&str; 2] = ["[UNAVAILABLE]", "[INUSE]"];

impl Account {
    /// Opens the folder read-only, so that nothing is marked as seen.
    pub async fn open(&self) -> Result<Folder, Fault> {
        let Some(server) = &self.settings.imap else {
            return Err(self.misconfigured("there is no `imap`"));
        };
        let session = self.with_login(|login| self.log_in(server, login));
        let session = Box::pin(session).await?;
        let (mut folder, next_uid) = with_timeout(Box::pin(self.examine_folder(session))).await?;
        folder.next_uid = match next_uid {
            Some(next_uid) => next_uid,
            None => {
                let uids = folder.search(&Search::default()).await?;
                uids.last().map_or(1, |last| last.saturating_add(1))
            }
        };
        Ok(folder)
    }

    /// Returns the folder and its `UIDNEXT`, which a server may leave out.
    async fn examine_folder(
        &self,
        mut session: Session<Box<dyn Connection>>,
    ) -> Result<(Folder, Option<u32>), Fault> {
        let capabilities = session.capabilities().await.map_err(connection_failed)?;
        let can_idle = capabilities.has_str("IDLE");
        let status = session
            .examine(encode_folder_name(&self.settings.folder))
            .await
            .map_err(|error| self.imap_fault("the folder", error))?;
        let Some(uid_validity) = status.uid_validity else {
            return Err(connection_failed("the folder has no UIDVALIDITY"));
        };
        let folder = Folder {
            session,
            uid_validity,
            next_uid: 0,
            can_idle,
            has_new_mail: false,
        };
        Ok((folder, status.uid_next))
    }

    async fn log_in(
        &self,
        server: &Server,
        login: Login,
    ) -> Result<Session<Box<dyn Connection>>, Failure> {
        let exchange = async {
            let mut client = Client::new(self.connect(server).await?);
            // The server speaks first, with a greeting.
            client.read_response().await.map_err(connection_failed)?;
            let user = self.settings.user();
            Ok(match login {
                Login::Password(password) => client.login(user, password.expose_secret()).await,
                Login::Token(token) => {
                    let token = token.expose_secret();
                    let response = format!("user={user}\x01auth=Bearer {token}\x01\x01");
                    client.authenticate("XOAUTH2", XOauth2(response)).await
                }
            })
        };
        let answer = with_timeout(Box::pin(exchange)).await?;
        answer.map_err(|(error, _)| match self.imap_fault("the login", error) {
            fault @ Fault::Permanent { .. } => Failure::LoginRefused(fault),
            fault @ (Fault::Transient { .. } | Fault::Throttled { .. }) => Failure::Other(fault),
        })
    }

    async fn connect(&self, server: &Server) -> Result<Box<dyn Connection>, Fault> {
        let stream = TcpStream::connect((server.host.as_str(), server.port))
            .await
            .map_err(connection_failed)?;
        if !server.has_tls() {
            return Ok(Box::new(stream));
        }
        let connector = self.tls_connector()?;
        let name =
            ServerName::try_from(server.host.clone()).map_err(|error| self.misconfigured(error))?;
        let stream = connector.connect(name, stream).await;
        Ok(Box::new(stream.map_err(connection_failed)?))
    }

    fn tls_connector(&self) -> Result<TlsConnector, Fault> {
        let ca_pem = self.ca_pem()?.unwrap_or_default();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&ca_pem).flatten());
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(connection_failed)?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(TlsConnector::from(Arc::new(config)))
    }

    /// `step` completes the sentence "the IMAP server refused …".
    fn imap_fault(&self, step: &str, error: Error) -> Fault {
        let (Error::No(dump) | Error::Bad(dump)) = &error else {
            return connection_failed(error);
        };
        let reason = refusal_reason(dump);
        let cause = format!("the IMAP server refused {step}: {reason}");
        if TRANSIENT_CODES.iter().any(|code| reason.starts_with(code)) {
            Fault::transient(cause)
        } else {
            self.misconfigured(cause)
        }
    }
}

struct XOauth2(String);

impl Authenticator for XOauth2 {
    type Response = String;

    /// A second challenge is the server's refusal, which must get an empty response.
    fn process(&mut self, _: &[u8]) -> String {
        std::mem::take(&mut self.0)
    }
}

/// Extracts the server's own words. `async_imap` gives them, and their response code, only inside the debug form of
/// the whole response.
fn refusal_reason(dump: &str) -> String {
    if let Some((_, rest)) = dump.split_once(": Some(\"")
        && let Some((escaped, _)) = rest.rsplit_once('"')
    {
        let words = escaped.replace("\\\"", "\"").replace("\\\\", "\\");
        return excerpt(words.trim_end_matches('.'), MAX_ERROR_LEN);
    }
    "it gave no reason".to_owned()
}

/// Encodes `name` in the modified UTF-7 of RFC 3501.
fn encode_folder_name(name: &str) -> String {
    let units: Vec<u16> = name.encode_utf16().collect();
    let is_printable = |unit: &u16| (0x20..0x7f).contains(unit);
    let encode = |run: &[u16]| {
        if is_printable(&run[0]) {
            return String::from_utf16_lossy(run).replace('&', "&-");
        }
        let bytes: Vec<u8> = run.iter().flat_map(|unit| unit.to_be_bytes()).collect();
        let base64 = BASE64_STANDARD_NO_PAD.encode(bytes).replace('/', ",");
        format!("&{base64}-")
    };
    units
        .chunk_by(|a, b| is_printable(a) == is_printable(b))
        .map(encode)
        .collect()
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[test]
    fn a_folders_name_is_encoded() {
        assert_eq!(
            encode_folder_name("R&D/Entwürfe/台北"),
            "R&-D/Entw&APw-rfe/&U,BTFw-"
        );
    }

    #[tokio::test]
    async fn a_refusal_is_told_in_the_servers_words() {
        for (answers, expected) in [
            (
                "A0001 NO [AUTHENTICATIONFAILED] Wrong password.\r\n",
                "[AUTHENTICATIONFAILED] Wrong password",
            ),
            ("A0001 NO [UNAVAILABLE] Later\r\n", "[UNAVAILABLE] Later"),
            ("A0001 NO\r\n", "it gave no reason"),
            (
                "A0001 OK In\r\nA0002 NO No folder \"Desk\"\r\n",
                "No folder \"Desk\"",
            ),
        ] {
            let (stream, mut server) = tokio::io::duplex(1024);
            server.write_all(answers.as_bytes()).await.unwrap();
            let error = match Client::new(stream).login("ann", "secret").await {
                Ok(mut session) => session.examine("Desk").await.unwrap_err(),
                Err((error, _)) => error,
            };
            assert!(
                matches!(&error, Error::No(dump) if refusal_reason(dump) == expected),
                "{error}"
            );
        }
    }
}
