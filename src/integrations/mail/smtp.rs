//! Sends mail. SMTP cannot be asked what it already took, so a second try has the same `Message-ID`.

use async_trait::async_trait;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use ratchetd_core::event::Envelope;
use ratchetd_core::fault::Fault;
use ratchetd_core::id::MessageKey;
use ratchetd_core::text::{excerpt, join};
use secrecy::ExposeSecret;

use super::{Account, Login, TIMEOUT};
use crate::ports::Mailer;

#[async_trait]
impl Mailer for Account {
    async fn send(
        &self,
        envelope: &Envelope,
        key: &MessageKey,
        text: &str,
    ) -> Result<String, Fault> {
        let (
            Envelope {
                to,
                subject,
                references,
                ..
            },
            from,
        ) = (envelope, &self.settings.address.0);
        let id = format!("{key}@{}", from.domain());
        let header = |name, value: &str| {
            HeaderValue::new(HeaderName::new_from_ascii_str(name), value.to_owned())
        };
        let mut message = Message::builder()
            .from(from.clone().into())
            .to(to
                .parse::<lettre::Address>()
                .map_err(|error| self.misconfigured(error))?
                .into())
            .subject(excerpt(subject, 300))
            .message_id(Some(format!("<{id}>")))
            .header(ContentType::TEXT_PLAIN)
            .raw_header(header("MIME-Version", "1.0"))
            .raw_header(header(
                "Auto-Submitted",
                if references.is_empty() {
                    "auto-generated"
                } else {
                    "auto-replied"
                },
            ))
            .raw_header(header("X-Auto-Response-Suppress", "All"));
        if let Some(answered) = references.last() {
            let all = join(references.iter().map(|id| format!("<{id}>")), " ");
            message = message.in_reply_to(format!("<{answered}>")).references(all);
        }
        let message = message
            .body(text.to_owned())
            .map_err(|error| self.misconfigured(error))?;
        self.talk(self.transport()?.send(message)).await.map(|_| id)
    }
}

impl Account {
    /// Logs in, and sends nothing.
    pub async fn test_smtp(&self) -> Result<(), Fault> {
        self.talk(self.transport()?.test_connection())
            .await
            .map(drop)
    }

    async fn talk<T>(
        &self,
        work: impl Future<Output = Result<T, lettre::transport::smtp::Error>>,
    ) -> Result<T, Fault> {
        let result = tokio::time::timeout(TIMEOUT, Box::pin(work)).await;
        result
            .map_err(|_| Fault::transient("the SMTP server did not answer in time"))?
            .map_err(|error| {
                let cause = format!("sending mail failed: {}", excerpt(&error.to_string(), 300));
                // An expired token is refused for good, and is then renewed by whatever keeps its file.
                let is_expired = self.settings.oauth_token.is_some()
                    && error.status().is_some_and(|code| u16::from(code) == 535);
                if (error.is_permanent() || error.is_client()) && !is_expired {
                    self.misconfigured(cause)
                } else {
                    Fault::transient(cause)
                }
            })
    }

    fn transport(&self) -> Result<AsyncSmtpTransport<Tokio1Executor>, Fault> {
        let server = self
            .settings
            .smtp
            .as_ref()
            .ok_or_else(|| self.misconfigured("there is no `smtp`"))?;
        let own = self.own_certificates()?;
        let parameters = || {
            let mut parameters = TlsParameters::builder(server.host.clone());
            for certificate in own.iter().map(|pem| Certificate::from_pem(pem)) {
                parameters = parameters.add_root_certificate(certificate?);
            }
            parameters.build_rustls()
        };
        let tls = match (server.has_tls(), server.is_local() && own.is_none()) {
            (true, _) => parameters().map(Tls::Wrapper),
            (false, false) => parameters().map(Tls::Required),
            (false, true) => Ok(Tls::None),
        };
        let tls = tls.map_err(|error| self.misconfigured(error))?;
        let mut transport = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&server.host)
            .port(server.port)
            .tls(tls);
        if self.settings.smtp_login {
            let (secret, mechanisms) = match self.login()? {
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
