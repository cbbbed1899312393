//! Reads every part of a message that a person would read: its text, its blocks and its attachments.
//!
//! The results are still in Slack's markup.

use ratchetd_core::event::Quote;
use serde_json::Value;

use super::markup::escape;
use crate::net::json::{items, some_text, text};

/// Returns what the message's own author wrote. An app may put all of that in blocks or attachments.
pub fn own_text(message: &Value) -> String {
    let mut parts = Parts::default();
    parts.add_body(text(&message["text"]), &message["blocks"]);
    for attachment in items(&message["attachments"]) {
        if !is_quote(attachment) {
            parts.add(attachment_text(attachment));
        }
    }
    parts.join()
}

/// Returns the messages that were forwarded with this one, and the previews of its links.
pub fn quotes(message: &Value) -> Vec<Quote> {
    let attachments = items(&message["attachments"]).iter();
    attachments
        .filter(|attachment| is_quote(attachment))
        .map(parse_quote)
        .collect()
}

fn is_quote(attachment: &Value) -> bool {
    is_message(attachment)
        || attachment["from_url"].is_string()
        || attachment["is_app_unfurl"] == true
}

fn is_message(attachment: &Value) -> bool {
    attachment["is_share"] == true || attachment["is_msg_unfurl"] == true
}

fn parse_quote(attachment: &Value) -> Quote {
    let name =
        some_text(&attachment["author_name"]).or_else(|| some_text(&attachment["service_name"]));
    Quote {
        is_message: is_message(attachment),
        author_id: some_text(&attachment["author_id"]),
        author_name: name.unwrap_or_else(|| "someone".to_owned()),
        id: some_text(&attachment["ts"]),
        url: some_text(&attachment["from_url"]),
        text: attachment_text(attachment),
    }
}

fn attachment_text(attachment: &Value) -> String {
    let mut parts = Parts::default();
    parts.add(text(&attachment["pretext"]));
    match (
        some_text(&attachment["title"]),
        attachment["title_link"].as_str(),
    ) {
        (Some(title), Some(link)) => parts.add(format!("{title} <{link}>")),
        (title, _) => parts.add(title.unwrap_or_default()),
    }
    let body = text(&attachment["text"]);
    parts.add_body(body, &attachment["blocks"]);
    for shared in items(&attachment["message_blocks"]) {
        parts.add_body(body, &shared["message"]["blocks"]);
    }
    for field in items(&attachment["fields"]) {
        parts.add(format!(
            "{}: {}",
            text(&field["title"]),
            text(&field["value"])
        ));
    }
    for file in items(&attachment["files"]) {
        parts.add(format!("[the file {}]", escape(text(&file["name"]))));
    }
    if parts.0.is_empty() {
        parts.add(text(&attachment["fallback"]));
    } else if !is_quote(attachment) {
        parts.add(text(&attachment["footer"]));
    }
    parts.join()
}

/// The pieces of a message. Slack often gives the same words twice, as text and as a block, and they are kept once.
#[derive(Default)]
struct Parts(Vec<String>);

impl Parts {
    fn add(&mut self, part: impl AsRef<str>) {
        let part = part.as_ref().trim();
        if !part.is_empty() && !self.0.iter().any(|known| known == part) {
            self.0.push(part.to_owned());
        }
    }

    fn add_body(&mut self, body: &str, blocks: &Value) {
        // The text of what a person typed says the same as its rich text.
        let adds_to_body = |block: &&Value| body.is_empty() || block["type"] != "rich_text";
        let blocks: Vec<String> = items(blocks)
            .iter()
            .filter(adds_to_body)
            .map(block_text)
            .collect();
        // Beside blocks, the text is for notifications, and is often only their start, without markup.
        let letters = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "");
        if blocks.is_empty() || !letters(&blocks.concat()).contains(&letters(body)) {
            self.add(body);
        }
        for block in blocks {
            self.add(block);
        }
    }

    fn join(self) -> String {
        self.0.join("\n")
    }
}

/// Writes a block or one of its elements. A kind that Slack adds later still gives up its text.
fn block_text(block: &Value) -> String {
    let joined = |list: &Value, separator: &str| {
        let mut texts: Vec<_> = items(list).iter().map(block_text).collect();
        texts.retain(|text| !text.is_empty());
        texts.join(separator)
    };
    let field = |name: &str| text(&block[name]);
    match field("type") {
        "mrkdwn" => field("text").to_owned(),
        "text" | "plain_text" | "raw_text" | "markdown" => escape(field("text")),
        "link" if field("text").is_empty() => format!("<{}>", field("url")),
        "link" => format!("<{}|{}>", field("url"), escape(field("text"))),
        "user" => format!("<@{}>", field("user_id")),
        "channel" => format!("<#{}>", field("channel_id")),
        "usergroup" => format!("<!subteam^{}>", field("usergroup_id")),
        "broadcast" => format!("<!{}>", field("range")),
        "emoji" => format!(":{}:", field("name")),
        "date" => escape(field("fallback")),
        "image" => format!("[an image: {}]", escape(field("alt_text"))),
        "button" if field("url").is_empty() => {
            format!("[a button: {}]", block_text(&block["text"]))
        }
        "button" => format!("<{}|{}>", field("url"), block_text(&block["text"])),
        "rich_text_section" | "rich_text_quote" => joined(&block["elements"], ""),
        "rich_text_preformatted" => format!("```\n{}\n```", joined(&block["elements"], "")),
        "rich_text_list" => format!("• {}", joined(&block["elements"], "\n• ")),
        "table" => {
            let cells = |row: &Value| Vec::from_iter(items(row).iter().map(block_text)).join(" | ");
            Vec::from_iter(items(&block["rows"]).iter().map(cells)).join("\n")
        }
        "" => String::new(),
        _ => {
            let mut parts = Parts::default();
            parts.add(block_text(&block["title"]));
            parts.add(block_text(&block["text"]));
            parts.add(joined(&block["fields"], "\n"));
            parts.add(joined(&block["elements"], "\n"));
            parts.add(block_text(&block["accessory"]));
            parts.join()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_apps_blocks_and_attachments_are_read() {
        let plain = |words: &str| json!({ "type": "plain_text", "text": words });
        let message = json!({
            "text": "Alert",
            "blocks": [
                { "type": "header", "text": plain("Alert: a < b") },
                { "type": "section", "fields": [{ "type": "mrkdwn", "text": "*Host* db1" }], "accessory": { "type": "button", "text": plain("Open"), "url": "https://a.example" } },
                { "type": "table", "rows": [[{ "type": "raw_text", "text": "p99" }, { "type": "raw_text", "text": "3 s" }]] },
            ],
            "attachments": [{ "fallback": "unseen", "title": "Disk", "fields": [{ "title": "Used", "value": "99%" }] }],
        });
        assert_eq!(
            own_text(&message),
            "Alert: a &lt; b\n*Host* db1\n<https://a.example|Open>\np99 | 3 s\nDisk\nUsed: 99%"
        );
        assert_eq!(quotes(&message), []);
    }

    #[test]
    fn a_persons_words_are_read_once_and_apart_from_what_they_forward() {
        let rich = |words: &str| json!([{ "type": "rich_text", "elements": [{ "type": "rich_text_section", "elements": [{ "type": "text", "text": words }] }] }]);
        let forwarded = json!({ "is_share": true, "author_id": "U2", "message_blocks": [{ "message": { "blocks": rich("It is 8081.") } }] });
        let message =
            json!({ "text": "Fix *this*", "blocks": rich("Fix this"), "attachments": [forwarded] });
        assert_eq!(own_text(&message), "Fix *this*");
        assert_eq!(quotes(&message)[0].text, "It is 8081.");
    }
}
