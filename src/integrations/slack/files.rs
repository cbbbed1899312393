//! Fetches the snippets and screenshots attached to a message. The token goes only to Slack's own hosts.

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ratchetd_core::conversation::{Attachment, Content, Image};
use ratchetd_core::event::ChatFile;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::as_text;
use url::Url;

use super::client::Client;
use crate::net;
use crate::ports::Files;

const MAX_FILES: usize = 10;
const MAX_TEXT_BYTES: usize = 100_000;
/// Model vendors take an image of up to 5 MB, measured after Base64 encoding.
const MAX_IMAGE_BYTES: usize = 3_500_000;
/// Each entry is a media type, and the bytes that such a file starts with.
const IMAGE_FORMATS: [(&str, &[u8]); 4] = [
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
            let content = if index < MAX_FILES {
                self.fetch_content(file, takes_images, redactor).await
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
    /// The error tells the model why it cannot see the file.
    async fn fetch_content(
        &self,
        file: &ChatFile,
        takes_images: bool,
        redactor: &Redactor,
    ) -> Result<Content, String> {
        let is_image = IMAGE_FORMATS
            .iter()
            .any(|(media_type, _)| *media_type == file.media_type);
        if is_image && !takes_images {
            return Err("this model is not given images".to_owned());
        }
        let max_bytes = if is_image {
            MAX_IMAGE_BYTES
        } else {
            MAX_TEXT_BYTES
        };
        let bytes = self.download_file(file, max_bytes).await?;
        let content = if is_image {
            as_image(&bytes).map(Content::Image)
        } else {
            as_text(&bytes).map(|text| Content::Text(redactor.redact(text)))
        };
        content.ok_or_else(|| "it is neither text nor an image".to_owned())
    }

    async fn download_file(&self, file: &ChatFile, max_bytes: usize) -> Result<Vec<u8>, String> {
        if file.size > max_bytes as u64 {
            return Err(format!("it is larger than {} kB", max_bytes / 1000));
        }
        let url = match file.url.as_deref().map(Url::parse) {
            Some(Ok(url)) if is_slack_host(&url, self.api_url.url()) => url,
            _ => return Err("it is not kept on Slack".to_owned()),
        };
        let response = self
            .download(url, max_bytes)
            .await
            .map_err(|fault| fault.to_string())?;
        if !response.status.is_success() || is_sign_in_page(&response, file) {
            return Err(
                "Slack did not hand it over; the app may lack the scope files:read".to_owned(),
            );
        }
        Ok(response.body)
    }
}

/// If the app lacks the scope, Slack answers with its sign-in page.
fn is_sign_in_page(response: &net::Response, file: &ChatFile) -> bool {
    let content_type = response.header("content-type").unwrap_or_default();
    content_type.starts_with("text/html") && file.media_type != "text/html"
}

/// The bytes decide the media type, because the declared one may be wrong.
fn as_image(bytes: &[u8]) -> Option<Image> {
    let (media_type, _) = IMAGE_FORMATS
        .iter()
        .find(|(_, magic)| bytes.starts_with(magic))?;
    Some(Image {
        media_type: (*media_type).to_owned(),
        base64: STANDARD.encode(bytes),
    })
}

/// Whether `url` has the API's own origin, or is on a host under it, such as `files.slack.com`.
fn is_slack_host(url: &Url, api_url: &Url) -> bool {
    if url.origin() == api_url.origin() {
        return true;
    }
    let is_subdomain = match (url.domain(), api_url.domain()) {
        (Some(domain), Some(api_domain)) => domain.ends_with(&format!(".{api_domain}")),
        _ => false,
    };
    is_subdomain && url.scheme() == "https" && url.port().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_slacks_own_hosts_get_the_token() {
        let gets_token = |url: &str| {
            is_slack_host(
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
