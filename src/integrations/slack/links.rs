//! Finds the links to other Slack messages in a text, and decides whether such a message may be read for a reply.

use ratchetd_core::event::ChatMessage;
use ratchetd_core::fault::Fault;
use regex::regex;

use super::client::Client;
use crate::ports::{Directory, Publication, Visibility};

#[derive(Clone, Debug, PartialEq)]
pub struct MessageLink {
    pub channel: String,
    pub ts: String,
    /// The `ts` of its thread's first message, which may be itself.
    pub thread_ts: String,
}

pub fn find_links(text: &str) -> Vec<MessageLink> {
    let link = regex!(
        r"https://(?:[\w-]+\.)*slack(?:-gov)?\.com/archives/([A-Z0-9]+)/p([0-9]{10})([0-9]{6})(?:\?[^\s>|]*?thread_ts=([0-9]+\.[0-9]+))?"
    );
    let mut links = Vec::new();
    for found in link.captures_iter(text) {
        let ts = format!("{}.{}", &found[2], &found[3]);
        let thread_ts = found
            .get(4)
            .map_or(ts.as_str(), |parent| parent.as_str())
            .to_owned();
        links.push(MessageLink {
            channel: found[1].to_owned(),
            ts,
            thread_ts,
        });
    }
    links
}

impl Client {
    /// Whether both the author of `request` and everyone who reads its reply or its pull request may read `channel`.
    pub async fn may_quote_from(
        &self,
        channel: &str,
        request: &ChatMessage,
        publication: Publication,
    ) -> Result<bool, Fault> {
        if channel == request.channel {
            return Ok(true);
        }
        if publication == Publication::Outsiders {
            return Ok(false);
        }
        let reply_visibility = self.visibility(&request.channel).await?;
        if reply_visibility == Visibility::Direct
            && publication == Publication::Nobody
            && let Some(author) = &request.author
            && self.channel_members(channel).await?.contains(&author.user)
        {
            return Ok(true);
        }
        // Any full member can open a public channel, but a guest and another organisation cannot.
        if self.visibility(channel).await? != Visibility::Public {
            return Ok(false);
        }
        if let Some(author) = &request.author
            && !self.is_full_member(author).await?
        {
            return Ok(false);
        }
        Ok(match reply_visibility {
            Visibility::Direct => true,
            Visibility::Public | Visibility::Private => !self.has_guests(&request.channel).await?,
            Visibility::Shared => false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_to_a_reply_names_its_thread() {
        let text = "<https://acme.slack.com/archives/C1/p1700000000000200?thread_ts=1700000000.000100&amp;cid=C1|this> \
                    https://slack.com.evil.example/archives/C2/p1700000000000200";
        let link = MessageLink {
            channel: "C1".to_owned(),
            ts: "1700000000.000200".to_owned(),
            thread_ts: "1700000000.000100".to_owned(),
        };
        assert_eq!(find_links(text), [link]);
    }
}
