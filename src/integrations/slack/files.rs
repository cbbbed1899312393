//! Fetches the snippets and screenshots attached to a message. The token goes only to Slack's own hosts.

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ratchetd_core::conversation::{Attachment, Content, Image};
use ratchetd_core::event::ChatFile;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::as_text;
use url::Url;

use super::Client;
use crate::ports::Files;

const MOST_FILES: usize = 10;
const LARGEST_TEXT: usize = 100_000;
/// Vendors take 5 MB once it is in Base64.
const LARGEST_IMAGE: usize = 3_500_000;
const IMAGES: [(&str, &[u8]); 4] = [
    ("image/png", b"\x89PNG\r\n"),
    ("image/jpeg", b"\xff\xd8\xff"),
    ("image/gif", b"GIF8"),
    ("image/webp", b"RIFF"),
];

#[async_trait]
impl Files for Client {
    async fn attachments(
        &self,
        files: &[ChatFile],
        takes_images: bool,
        redactor: &Redactor,
    ) -> Vec<Attachment> {
        let mut attachments = Vec::new();
        for (index, file) in files.iter().enumerate() {
            let content = if index < MOST_FILES {
                self.content(file, takes_images, redactor).await
            } else {
                Err("there are too many files".to_owned())
            };
            attachments.push(Attachment {
                name: file.name.clone(),
                content: content.unwrap_or_else(Content::Unreadable),
            });
        }
        attachments
    }
}

impl Client {
    async fn content(
        &self,
        file: &ChatFile,
        takes_images: bool,
        redactor: &Redactor,
    ) -> Result<Content, String> {
        let is_image = IMAGES.iter().any(|(kind, _)| *kind == file.media_type);
        let limit = if is_image {
            LARGEST_IMAGE
        } else {
            LARGEST_TEXT
        };
        let url = file
            .url
            .as_deref()
            .and_then(|url| Url::parse(url).ok())
            .filter(|url| is_slacks(url, self.api.url()));
        if is_image && !takes_images {
            return Err("this model is not given images".to_owned());
        } else if file.size > limit as u64 {
            return Err(format!("it is larger than {} kB", limit / 1000));
        }
        let response = self
            .download(url.ok_or("it is not kept on Slack")?, limit)
            .await
            .map_err(|fault| fault.to_string())?;
        // Without the scope, Slack answers with its sign-in page.
        let is_sign_in = response
            .header("content-type")
            .is_some_and(|kind| kind.starts_with("text/html"))
            && file.media_type != "text/html";
        if !response.status.is_success() || is_sign_in {
            return Err(
                "Slack did not hand it over; the app may lack the scope files:read".to_owned(),
            );
        }
        match (
            IMAGES
                .iter()
                .find(|(_, start)| is_image && response.body.starts_with(start)),
            as_text(&response.body),
        ) {
            (Some((kind, _)), _) => Ok(Content::Image(Image {
                media_type: (*kind).to_owned(),
                base64: STANDARD.encode(&response.body),
            })),
            (None, Some(text)) if !is_image => Ok(Content::Text(redactor.redact(text))),
            _ => Err("it is neither text nor an image".to_owned()),
        }
    }
}

/// The API's own origin, or a host under it such as `files.slack.com`.
fn is_slacks(url: &Url, api: &Url) -> bool {
    let is_under = |(host, api): (&str, &str)| {
        host.strip_suffix(api)
            .is_some_and(|label| label.ends_with('.'))
    };
    url.origin() == api.origin()
        || (url.scheme() == "https"
            && url.port().is_none()
            && url.domain().zip(api.domain()).is_some_and(is_under))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_slacks_own_hosts_get_the_token() {
        let gets_token = |url: &str| {
            is_slacks(
                &url.parse().unwrap(),
                &"https://slack.com/api".parse().unwrap(),
            )
        };
        assert!(gets_token("https://files.slack.com/files-pri/a"));
        for url in [
            "http://files.slack.com/a",
            "https://notslack.com/a",
            "https://slack.com.example.test/a",
            "https://slack.com@example.test/a",
        ] {
            assert!(!gets_token(url), "{url}");
        }
    }
}
