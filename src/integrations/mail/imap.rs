//! One open folder. A command's own result is checked, because a failed search must never pass for an empty one.

use std::fmt::{Debug, Display};
use std::sync::Arc;
use std::time::Duration;

use async_imap::error::Error;
use async_imap::imap_proto::{AttributeValue, MailboxDatum, Response, Status};
use async_imap::{Authenticator, Client, Session};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use chrono::{DateTime, TimeDelta};
use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use ratchetd_core::text::excerpt;
use secrecy::ExposeSecret;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use super::{Account, Letter, Login, TIMEOUT};
use crate::config::Server;

/// A connection that has died in silence is found out after this long, at the latest.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// The refusals of RFC 5530 that time cures.
const TRANSIENT_CODES: [&str; 2] = ["[UNAVAILABLE]", "[INUSE]"];

trait Wire: AsyncRead + AsyncWrite + Unpin + Send + Sync + Debug {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync + Debug> Wire for T {}

pub struct Folder {
    session: Session<Box<dyn Wire>>,
    pub validity: u32,
    /// When it was opened.
    pub next_uid: u32,
    can_idle: bool,
    /// The server has announced a message since the last wait.
    has_news: bool,
}

#[derive(Default)]
pub struct Search<'a> {
    pub first_uid: u32,
    /// Servers compare dates only, so some earlier mail is found too.
    pub since: Option<Timestamp>,
    /// Such as `FROM`, with the text that it must hold.
    pub terms: Vec<(&'static str, &'a str)>,
}

struct XOauth2(String);

impl Authenticator for XOauth2 {
    type Response = String;

    /// A second challenge is the server's refusal, which wants an empty answer.
    fn process(&mut self, _: &[u8]) -> String {
        std::mem::take(&mut self.0)
    }
}

fn broken(error: impl Display) -> Fault {
    Fault::transient(format!(
        "the IMAP connection failed: {}",
        excerpt(&error.to_string(), 200)
    ))
}

/// The server's own words. The library hands them over only inside the debug form of the whole response.
fn reason(dump: &str) -> String {
    let quoted = dump
        .split_once(": Some(\"")
        .and_then(|(_, rest)| rest.rsplit_once('"'));
    let words = quoted.map_or("it gave no reason", |(words, _)| words);
    excerpt(
        words
            .replace("\\\"", "\"")
            .replace("\\\\", "\\")
            .trim_end_matches('.'),
        200,
    )
}

async fn in_time<T>(work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    timeout(TIMEOUT, work)
        .await
        .map_err(|_| Fault::transient("the IMAP server did not answer in time"))?
}

impl Account {
    /// Read-only, so nothing is marked as seen.
    pub async fn open(&self) -> Result<Folder, Fault> {
        let server = self
            .settings
            .imap
            .as_ref()
            .ok_or_else(|| self.misconfigured("there is no `imap`"))?;
        let refused = |what: &str, error| match error {
            Error::No(dump) | Error::Bad(dump) => {
                let reason = reason(&dump);
                let cause = format!("the IMAP server refused {what}: {reason}");
                if TRANSIENT_CODES.iter().any(|code| reason.starts_with(code)) {
                    Fault::transient(cause)
                } else {
                    self.misconfigured(cause)
                }
            }
            error => broken(error),
        };
        let open = async {
            let mut client = Client::new(self.connect(server).await?);
            client.read_response().await.map_err(broken)?;
            let user = self.settings.user();
            let session = match self.login()? {
                Login::Password(password) => client.login(user, password.expose_secret()).await,
                Login::Token(token) => {
                    let answer = format!(
                        "user={user}\x01auth=Bearer {}\x01\x01",
                        token.expose_secret()
                    );
                    client.authenticate("XOAUTH2", XOauth2(answer)).await
                }
            };
            let mut session = session.map_err(|(error, _)| refused("the login", error))?;
            let can_idle = session
                .capabilities()
                .await
                .map_err(broken)?
                .has_str("IDLE");
            let status = session
                .examine(folder_name(&self.settings.folder))
                .await
                .map_err(|error| refused("the folder", error))?;
            let validity = status
                .uid_validity
                .ok_or_else(|| broken("the folder has no UIDVALIDITY"))?;
            Ok((
                Folder {
                    session,
                    validity,
                    next_uid: 0,
                    can_idle,
                    has_news: false,
                },
                status.uid_next,
            ))
        };
        let (mut folder, next_uid) = in_time(Box::pin(open)).await?;
        folder.next_uid = match next_uid {
            Some(next) => next,
            None => folder
                .search(&Search::default())
                .await?
                .last()
                .map_or(1, |last| last.saturating_add(1)),
        };
        Ok(folder)
    }

    async fn connect(&self, server: &Server) -> Result<Box<dyn Wire>, Fault> {
        let stream = TcpStream::connect((server.host.as_str(), server.port))
            .await
            .map_err(broken)?;
        if !server.has_tls() {
            return Ok(Box::new(stream));
        }
        let (mut roots, own) = (
            RootCertStore::empty(),
            self.own_certificates()?.unwrap_or_default(),
        );
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&own).flatten());
        let config =
            ClientConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()));
        let config = config
            .with_safe_default_protocol_versions()
            .map_err(broken)?;
        let connector = TlsConnector::from(Arc::new(
            config.with_root_certificates(roots).with_no_client_auth(),
        ));
        let name =
            ServerName::try_from(server.host.clone()).map_err(|error| self.misconfigured(error))?;
        Ok(Box::new(
            connector.connect(name, stream).await.map_err(broken)?,
        ))
    }
}

impl Folder {
    /// The UIDs, in order.
    pub async fn search(
        &mut self,
        Search {
            first_uid,
            since,
            terms,
        }: &Search<'_>,
    ) -> Result<Vec<u32>, Fault> {
        let charset = if terms.iter().all(|(_, text)| text.is_ascii()) {
            ""
        } else {
            "CHARSET UTF-8 "
        };
        let mut command = format!("UID SEARCH {charset}UID {}:*", first_uid.max(&1));
        command.extend(since.map(|since| {
            (since - TimeDelta::days(1))
                .format(" SINCE %d-%b-%Y")
                .to_string()
        }));
        command.extend(
            terms
                .iter()
                .map(|(key, text)| format!(" {key} {}", quoted(text))),
        );
        let mut uids = Vec::new();
        self.ask(command, |response| {
            if let Response::MailboxData(MailboxDatum::Search(found)) = response {
                // `n:*` holds the newest message even when its UID is below n.
                uids.extend(found.iter().filter(|uid| *uid >= first_uid));
            }
        })
        .await?;
        uids.sort_unstable();
        Ok(uids)
    }

    /// As much as its first `limit` bytes hold. `None` if it has been deleted.
    pub async fn fetch(&mut self, uid: u32, limit: usize) -> Result<Option<Letter>, Fault> {
        let (mut raw, mut arrived) = (None, None);
        self.ask(
            format!("UID FETCH {uid} (INTERNALDATE BODY.PEEK[]<0.{limit}>)"),
            |response| {
                let Response::Fetch(_, attributes) = response else {
                    return;
                };
                for attribute in attributes {
                    match attribute {
                        AttributeValue::BodySection {
                            data: Some(data), ..
                        } => raw = Some(data.to_vec()),
                        AttributeValue::InternalDate(date) => {
                            arrived = DateTime::parse_from_str(date.trim(), "%d-%b-%Y %T %z")
                                .ok()
                                .map(|at| at.to_utc());
                        }
                        _ => {}
                    }
                }
            },
        )
        .await?;
        Ok(raw.map(|raw| Letter::parse(&raw, arrived, raw.len() >= limit)))
    }

    /// Returns when there may be new mail.
    pub async fn wait(mut self) -> Result<Self, Fault> {
        if std::mem::take(&mut self.has_news) {
            return Ok(self);
        } else if !self.can_idle {
            tokio::time::sleep(LONGEST_WAIT).await;
            return self.ask("NOOP".to_owned(), |_| ()).await.map(|()| self);
        }
        let (unasked, mut idle) = (
            self.session.unsolicited_responses.clone(),
            self.session.idle(),
        );
        in_time(async { idle.init().await.map_err(broken) }).await?;
        if std::iter::from_fn(|| unasked.try_recv().ok()).count() == 0 {
            let (news, _keep_waiting) = idle.wait();
            timeout(LONGEST_WAIT, news)
                .await
                .ok()
                .transpose()
                .map_err(broken)?;
        }
        self.session = in_time(async { idle.done().await.map_err(broken) }).await?;
        Ok(self)
    }

    async fn ask(
        &mut self,
        command: String,
        mut take: impl FnMut(&Response<'_>),
    ) -> Result<(), Fault> {
        in_time(async {
            let asked = self.session.run_command(command).await.map_err(broken)?;
            while let Some(response) = self.session.read_response().await.map_err(broken)? {
                match response.parsed() {
                    Response::Done {
                        tag,
                        status: Status::Ok,
                        ..
                    } if *tag == asked => return Ok(()),
                    Response::Done { outcome, .. } => {
                        return Err(broken(outcome.information.as_deref().unwrap_or("refused")));
                    }
                    Response::MailboxData(MailboxDatum::Exists(_)) => self.has_news = true,
                    other => take(other),
                }
            }
            Err(broken("the server closed it"))
        })
        .await
    }
}

/// In the modified UTF-7 of RFC 3501.
fn folder_name(name: &str) -> String {
    let units: Vec<u16> = name.encode_utf16().collect();
    let is_plain = |unit: &u16| (0x20..0x7f).contains(unit);
    let encode = |run: &[u16]| {
        if is_plain(&run[0]) {
            return String::from_utf16_lossy(run).replace('&', "&-");
        }
        let bytes: Vec<u8> = run.iter().flat_map(|unit| unit.to_be_bytes()).collect();
        format!(
            "&{}-",
            BASE64_STANDARD_NO_PAD.encode(bytes).replace('/', ",")
        )
    };
    units
        .chunk_by(|a, b| is_plain(a) == is_plain(b))
        .map(encode)
        .collect()
}

/// `text` as one argument, whatever it holds.
fn quoted(text: &str) -> String {
    match text.replace(char::is_control, " ") {
        text if text.is_ascii() => {
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
        }
        text => format!("{{{}+}}\r\n{text}", text.len()),
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[test]
    fn a_folders_name_is_encoded() {
        assert_eq!(
            folder_name("R&D/Entwürfe/台北"),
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
            let (wire, mut server) = tokio::io::duplex(1024);
            server.write_all(answers.as_bytes()).await.unwrap();
            let error = match Client::new(wire).login("ann", "secret").await {
                Ok(mut session) => session.examine("Desk").await.unwrap_err(),
                Err((error, _)) => error,
            };
            assert!(
                matches!(&error, Error::No(dump) if reason(dump) == expected),
                "{error}"
            );
        }
    }
}
