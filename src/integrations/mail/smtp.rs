//! Sends mail. SMTP cannot be asked what it has already accepted, so a second try has the same `Message-ID`.

use async_trait::async_trait;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::{Address, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use ratchetd_core::event::Envelope;
use ratchetd_core::fault::Fault;
use ratchetd_core::id::MessageKey;
use ratchetd_core::text::{excerpt, join};
use secrecy::ExposeSecret;

use super::account::{Account, Failure, Login, SERVER_TIMEOUT};
use super::email::MAX_SUBJECT_LEN;
use crate::config::Server;
use crate::ports::Mailer;

const AUTHENTICATION_FAILED: u16 = 535;
/// Gmail refuses a token with a challenge that holds the reason. `lettre` gives up there, with these words.
const UNEXPECTED_CHALLENGE: &str = "does not expect a challenge";

type Transport = AsyncSmtpTransport<Tokio1Executor>;

#[async_trait]
impl Mailer for Account {
    async fn send(
        &self,
        envelope: &Envelope,
        key: &MessageKey,
        text: &str,
    ) -> Result<String, Fault> {
        let id = format!("{key}@{}", self.settings.address.0.domain());
        let message = self.compose(envelope, &id, text)?;
        let message = &message;
        self.run_smtp(|transport| async move { transport.send(message.clone()).await })
            .await?;
        Ok(id)
    }
}

impl Account {
    /// Logs in, and sends nothing.
    pub async fn test_smtp(&self) -> Result<(), Fault> {
        self.run_smtp(|transport| async move { transport.test_connection().await })
            .await?;
        Ok(())
    }

    fn compose(&self, envelope: &Envelope, id: &str, text: &str) -> Result<Message, Fault> {
        let to = envelope.to.parse::<Address>();
        let to = to.map_err(|error| self.misconfigured(error))?;
        let references = &envelope.references;
        let auto_submitted = if references.is_empty() {
            "auto-generated"
        } else {
            "auto-replied"
        };
        let mut message = Message::builder()
            .from(self.settings.address.0.clone().into())
            .to(to.into())
            .subject(excerpt(&envelope.subject, MAX_SUBJECT_LEN))
            .message_id(Some(format!("<{id}>")))
            .header(ContentType::TEXT_PLAIN)
            .raw_header(header("MIME-Version", "1.0"))
            .raw_header(header("Auto-Submitted", auto_submitted))
            .raw_header(header("X-Auto-Response-Suppress", "All"));
        if let Some(parent) = references.last() {
            let all = join(references.iter().map(|id| format!("<{id}>")), " ");
            message = message.in_reply_to(format!("<{parent}>")).references(all);
        }
        message
            .body(text.to_owned())
            .map_err(|error| self.misconfigured(error))
    }

    /// Gives `work` a transport that logs in and a timeout, and classifies its error.
    async fn run_smtp<T, F>(&self, work: impl Fn(Transport) -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let work = &work;
        let exchange = |login: Option<Login>| async move {
            let has_token = matches!(login, Some(Login::Token(_)));
            let work = Box::pin(work(self.transport(login)?));
            match tokio::time::timeout(SERVER_TIMEOUT, work).await {
                Ok(result) => result.map_err(|error| self.smtp_failure(&error, has_token)),
                Err(_) => Err(Fault::transient("the SMTP server did not answer in time").into()),
            }
        };
        if self.settings.smtp_login {
            self.with_login(|login| exchange(Some(login))).await
        } else {
            Ok(exchange(None).await?)
        }
    }

    fn smtp_failure(&self, error: &Error, has_token: bool) -> Failure {
        let words = error.to_string();
        let cause = format!("sending mail failed: {}", excerpt(&words, 300));
        let is_login_refused = error.status().map(u16::from) == Some(AUTHENTICATION_FAILED);
        // The server calls an expired token a permanent error, but a later try may have a new one.
        if has_token && is_login_refused {
            Failure::LoginRefused(Fault::transient(cause))
        } else if has_token && words.contains(UNEXPECTED_CHALLENGE) {
            let cause = "sending mail failed: the SMTP server refused the OAuth token";
            Failure::LoginRefused(Fault::transient(cause))
        } else if is_login_refused {
            Failure::LoginRefused(self.misconfigured(cause))
        } else if error.is_permanent() || error.is_client() {
            Failure::Other(self.misconfigured(cause))
        } else {
            Failure::Other(Fault::transient(cause))
        }
    }

    fn transport(&self, login: Option<Login>) -> Result<Transport, Fault> {
        let Some(server) = &self.settings.smtp else {
            return Err(self.misconfigured("there is no `smtp`"));
        };
        let ca_pem = self.ca_pem()?;
        let tls = tls_mode(server, ca_pem.as_deref()).map_err(|error| self.misconfigured(error))?;
        let mut transport = Transport::builder_dangerous(&server.host)
            .port(server.port)
            .tls(tls);
        if let Some(login) = login {
            let (secret, mechanisms) = match login {
                Login::Password(password) => (password, vec![Mechanism::Plain, Mechanism::Login]),
                Login::Token(token) => (token, vec![Mechanism::Xoauth2]),
            };
            let credentials = Credentials::new(
                self.settings.user().to_owned(),
                secret.expose_secret().to_owned(),
            );
            transport = transport
                .credentials(credentials)
                .authentication(mechanisms);
        }
        Ok(transport.build())
    }
}

/// A server without implicit TLS must offer STARTTLS, unless it is local and no `ca` is set.
fn tls_mode(server: &Server, ca_pem: Option<&[u8]>) -> Result<Tls, Error> {
    if !server.has_tls() && server.is_local() && ca_pem.is_none() {
        return Ok(Tls::None);
    }
    let mut parameters = TlsParameters::builder(server.host.clone());
    if let Some(pem) = ca_pem {
        parameters = parameters.add_root_certificate(Certificate::from_pem(pem)?);
    }
    let parameters = parameters.build_rustls()?;
    if server.has_tls() {
        Ok(Tls::Wrapper(parameters))
    } else {
        Ok(Tls::Required(parameters))
    }
}

fn header(name: &'static str, value: &str) -> HeaderValue {
    HeaderValue::new(HeaderName::new_from_ascii_str(name), value.to_owned())
}
