//! Looks up the app itself, channels, members and groups, and authorizes the authors of requests.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use ratchetd_core::event::{AuthorRule, ChatAuthor};
use ratchetd_core::fault::Fault;
use serde_json::{Value, json};

use super::caches::{Identity, Member, cached};
use super::client::Client;
use super::events::is_direct_channel;
use crate::net::json::some_text;
use crate::ports::{Access, Directory, Visibility};

#[async_trait]
impl Directory for Client {
    async fn authorize(&self, author: &ChatAuthor) -> Result<Access, Fault> {
        let mut access = Access::Refused("no trigger admits the author".to_owned());
        for rule in &author.rules {
            access = self.authorize_by_rule(author, rule).await?;
            if access == Access::Granted {
                break;
            }
        }
        Ok(access)
    }

    async fn channel_id(&self, channel: &str) -> Result<String, Fault> {
        let is_member_id = channel.starts_with(['U', 'W']);
        if is_member_id {
            let open = self.open_direct_channel(channel);
            return cached(&self.caches.direct_channels, channel.to_owned(), open).await;
        }
        let Some(name) = channel.strip_prefix('#') else {
            return Ok(channel.to_owned());
        };
        let channels = self.channels().await?;
        channels.get(name).cloned().ok_or_else(|| {
            Fault::permanent(
                format!("Slack has no channel {channel} that the app is in"),
                "Check the name, and /invite the app there.",
            )
        })
    }

    async fn visibility(&self, channel_id: &str) -> Result<Visibility, Fault> {
        if is_direct_channel(channel_id) {
            return Ok(Visibility::Direct);
        }
        let info = self.channel_info(channel_id).await?;
        Ok(if info["is_ext_shared"] == true {
            Visibility::Shared
        } else if info["is_private"] == false {
            Visibility::Public
        } else {
            Visibility::Private
        })
    }

    async fn has_guests(&self, channel_id: &str) -> Result<bool, Fault> {
        let guests = cached(&self.caches.guests, (), self.fetch_guests()).await?;
        if guests.is_empty() {
            return Ok(false);
        }
        let members = self.channel_members(channel_id).await?;
        Ok(members.iter().any(|id| guests.contains(id)))
    }
}

impl Client {
    async fn authorize_by_rule(
        &self,
        author: &ChatAuthor,
        rule: &AuthorRule,
    ) -> Result<Access, Fault> {
        let user = &author.user;
        if !(rule.allow_guests && rule.allow_external) {
            let app = self.identity().await?;
            let member = self.member(user).await?;
            if !rule.allow_external && is_external(author, &member, app) {
                let reason =
                    format!("{user} is from another organisation, and allow_external is not set");
                return Ok(Access::Refused(reason));
            }
            if !rule.allow_guests && member.is_guest {
                let reason = format!("{user} is a guest, and allow_guests is not set");
                return Ok(Access::Refused(reason));
            }
        }
        if rule.groups.is_empty() {
            return Ok(Access::Granted);
        }
        for group in &rule.groups {
            let members =
                cached(&self.caches.groups, group.clone(), self.fetch_group(group)).await?;
            if members.contains(user) {
                return Ok(Access::Granted);
            }
        }
        Ok(Access::Refused(format!(
            "{user} is in none of the allowed groups"
        )))
    }

    pub async fn identity(&self) -> Result<&Identity, Fault> {
        self.caches
            .identity
            .get_or_try_init(|| self.fetch_identity())
            .await
    }

    /// Returns the IDs of the channels that the app is in, by name.
    pub async fn channels(&self) -> Result<Arc<HashMap<String, String>>, Fault> {
        cached(&self.caches.channels, (), self.fetch_channels()).await
    }

    /// Returns the IDs of the channels that hold the app's direct messages.
    pub async fn direct_channels(&self) -> Result<Vec<String>, Fault> {
        let channels = self.joined_channels("im").await?;
        Ok(channels
            .iter()
            .filter_map(|channel| some_text(&channel["id"]))
            .collect())
    }

    /// Whether the app is in the channel.
    pub async fn has_joined(&self, channel: &str) -> Result<bool, Fault> {
        let info = self.channel_info(&self.channel_id(channel).await?).await?;
        Ok(info["is_member"] == true || info["is_im"] == true)
    }

    pub async fn display_name(&self, user: &str) -> Option<String> {
        self.member(user).await.ok()?.name
    }

    /// A private channel's name is itself private.
    pub async fn public_channel_name(&self, channel_id: &str) -> Option<String> {
        let info = self.channel_info(channel_id).await.ok()?;
        if info["is_private"] == false {
            some_text(&info["name"])
        } else {
            None
        }
    }

    pub async fn channel_members(&self, channel_id: &str) -> Result<Vec<String>, Fault> {
        let arguments = [("channel", channel_id), ("limit", "1000")];
        let members = self
            .read_all("conversations.members", &arguments, "members")
            .await?;
        Ok(members.iter().filter_map(some_text).collect())
    }

    pub async fn member(&self, user: &str) -> Result<Member, Fault> {
        cached(
            &self.caches.members,
            user.to_owned(),
            self.fetch_member(user),
        )
        .await
    }

    /// Lists only the channels that the app is in. A large workspace has too many to list them all.
    async fn joined_channels(&self, types: &str) -> Result<Vec<Value>, Fault> {
        let arguments = [
            ("types", types),
            ("exclude_archived", "true"),
            ("limit", "999"),
        ];
        self.read_all("users.conversations", &arguments, "channels")
            .await
    }

    async fn channel_info(&self, channel_id: &str) -> Result<Value, Fault> {
        let mut body = self
            .read("conversations.info", &[("channel", channel_id)])
            .await?;
        Ok(body["channel"].take())
    }

    async fn open_direct_channel(&self, user: &str) -> Result<String, Fault> {
        let body = self
            .write("conversations.open", &json!({ "users": user }))
            .await?;
        some_text(&body["channel"]["id"])
            .ok_or_else(|| Fault::transient("Slack opened no conversation"))
    }

    async fn fetch_identity(&self) -> Result<Identity, Fault> {
        let body = self.write("auth.test", &json!({})).await?;
        let Some(user) = some_text(&body["user_id"]) else {
            return Err(Fault::transient("Slack's auth.test named no user"));
        };
        Ok(Identity {
            user,
            bot: some_text(&body["bot_id"]),
            team: some_text(&body["team_id"]),
            enterprise: some_text(&body["enterprise_id"]),
        })
    }

    async fn fetch_channels(&self) -> Result<Arc<HashMap<String, String>>, Fault> {
        let channels = self
            .joined_channels("public_channel,private_channel")
            .await?;
        let ids_by_name = channels.iter().filter_map(|channel| {
            let name = some_text(&channel["name"])?.to_lowercase();
            Some((name, some_text(&channel["id"])?))
        });
        Ok(Arc::new(ids_by_name.collect()))
    }

    /// A user whom Slack does not show to the app counts as a stranger.
    async fn fetch_member(&self, id: &str) -> Result<Member, Fault> {
        let user = match self.read("users.info", &[("user", id)]).await {
            Ok(mut body) => body["user"].take(),
            Err(error) if matches!(error.code(), Some("user_not_found" | "user_not_visible")) => {
                Value::Null
            }
            Err(error) => return Err(error.into()),
        };
        Ok(Member {
            name: some_text(&user["profile"]["display_name"])
                .or_else(|| some_text(&user["real_name"])),
            zone: user["tz"].as_str().and_then(|zone| zone.parse().ok()),
            team: some_text(&user["team_id"]),
            enterprise: some_text(&user["enterprise_user"]["enterprise_id"]),
            is_bot: user["is_bot"] == true || id == "USLACKBOT",
            is_guest: user["is_restricted"] == true || user["is_ultra_restricted"] == true,
            is_stranger: user["is_stranger"] == true || !user.is_object(),
        })
    }

    async fn fetch_group(&self, id: &str) -> Result<Arc<Vec<String>>, Fault> {
        let arguments = [("usergroup", id)];
        let users = self
            .read_all("usergroups.users.list", &arguments, "users")
            .await?;
        Ok(Arc::new(users.iter().filter_map(some_text).collect()))
    }

    async fn fetch_guests(&self) -> Result<Arc<HashSet<String>>, Fault> {
        let arguments = [("limit", "1000")];
        let users = self.read_all("users.list", &arguments, "members").await?;
        let guests = users
            .iter()
            .filter(|user| user["is_restricted"] == true && user["deleted"] != true)
            .filter_map(|user| some_text(&user["id"]));
        Ok(Arc::new(guests.collect()))
    }
}

/// Whether the author is from another organisation. Another workspace of our own Enterprise Grid is not one.
fn is_external(author: &ChatAuthor, member: &Member, app: &Identity) -> bool {
    let teams_differ = member.team.is_some() && app.team.is_some() && member.team != app.team;
    let is_in_other_team = author.foreign || teams_differ;
    let is_in_our_enterprise = member.enterprise.is_some() && member.enterprise == app.enterprise;
    member.is_stranger || (is_in_other_team && !is_in_our_enterprise)
}
