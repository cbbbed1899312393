//! Who is who in the workspace: the app itself, channels, members and groups.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use ratchetd_core::event::{AuthorRule, ChatAuthor};
use ratchetd_core::fault::Fault;

use super::Client;
use super::caches::{Identity, Member};
use super::client::{OnLimit, is_error};
use crate::net::json::some_text;
use crate::ports::{Access, Directory, Visibility};

#[async_trait]
impl Directory for Client {
    async fn authorize(&self, author: &ChatAuthor) -> Result<Access, Fault> {
        let mut access = Access::Refused("no trigger admits the author".to_owned());
        for rule in &author.rules {
            access = self.authorize_by(author, rule).await?;
            if access == Access::Granted {
                break;
            }
        }
        Ok(access)
    }

    async fn channel_id(&self, channel: &str) -> Result<String, Fault> {
        if channel.starts_with(['U', 'W']) {
            let open = async {
                let opened = self
                    .write(
                        "conversations.open",
                        &serde_json::json!({ "users": channel }),
                    )
                    .await?;
                some_text(&opened["channel"]["id"])
                    .ok_or_else(|| Fault::transient("Slack opened no conversation"))
            };
            return self
                .caches
                .conversations
                .try_get_with_by_ref(channel, open)
                .await
                .map_err(Arc::unwrap_or_clone);
        }
        let Some(name) = channel.strip_prefix('#') else {
            return Ok(channel.to_owned());
        };
        let channels = self.channels().await?;
        channels.get(name).cloned().ok_or_else(|| {
            Fault::permanent(
                format!("Slack has no channel {channel} that the app can see"),
                "Check the name, and /invite the app if the channel is private.",
            )
        })
    }

    async fn has_guests(&self, channel: &str) -> Result<bool, Fault> {
        let list_guests = async {
            let users = self
                .read_all("users.list", &[("limit", "1000")], "members", OnLimit::Wait)
                .await?;
            let guests = users
                .iter()
                .filter(|it| it["is_restricted"] == true && it["deleted"] != true);
            Ok::<_, Fault>(Arc::new(
                guests.filter_map(|it| some_text(&it["id"])).collect(),
            ))
        };
        let guests = self
            .caches
            .guests
            .try_get_with((), list_guests)
            .await
            .map_err(Arc::unwrap_or_clone)?;
        if guests.is_empty() {
            return Ok(false);
        }
        let arguments = [("channel", channel), ("limit", "1000")];
        let members = self
            .read_all(
                "conversations.members",
                &arguments,
                "members",
                OnLimit::Wait,
            )
            .await?;
        Ok(members
            .iter()
            .filter_map(some_text)
            .any(|id| guests.contains(&id)))
    }

    async fn visibility(&self, channel: &str) -> Result<Visibility, Fault> {
        if channel.starts_with('D') {
            return Ok(Visibility::Direct);
        }
        let about = self
            .read("conversations.info", &[("channel", channel)])
            .await?;
        let about = &about["channel"];
        Ok(if about["is_ext_shared"] == true {
            Visibility::Shared
        } else if about["is_private"] == false {
            Visibility::Public
        } else {
            Visibility::Private
        })
    }
}

impl Client {
    pub async fn identity(&self) -> Result<&Identity, Fault> {
        let ask = || async {
            let us = self.write("auth.test", &serde_json::json!({})).await?;
            let user = some_text(&us["user_id"])
                .ok_or_else(|| Fault::transient("Slack's auth.test named no user"))?;
            Ok(Identity {
                user,
                bot: some_text(&us["bot_id"]),
                team: some_text(&us["team_id"]),
                enterprise: some_text(&us["enterprise_id"]),
            })
        };
        self.caches.identity.get_or_try_init(ask).await
    }

    /// The IDs of the channels that the app can see, by name.
    pub async fn channels(&self) -> Result<Arc<HashMap<String, String>>, Fault> {
        self.caches
            .channels
            .try_get_with((), self.list_channels())
            .await
            .map_err(Arc::unwrap_or_clone)
    }

    async fn list_channels(&self) -> Result<Arc<HashMap<String, String>>, Fault> {
        let arguments = [
            ("types", "public_channel,private_channel"),
            ("exclude_archived", "true"),
            ("limit", "1000"),
        ];
        let channels = self
            .read_all("conversations.list", &arguments, "channels", OnLimit::Fail)
            .await?;
        let named = channels.iter().filter_map(|channel| {
            Some((
                some_text(&channel["name"])?.to_lowercase(),
                some_text(&channel["id"])?,
            ))
        });
        Ok(Arc::new(named.collect()))
    }

    /// The IDs of the app's direct messages.
    pub async fn direct_channels(&self) -> Result<Vec<String>, Fault> {
        let channels = self
            .read_all(
                "conversations.list",
                &[("types", "im"), ("limit", "1000")],
                "channels",
                OnLimit::Fail,
            )
            .await?;
        Ok(channels
            .iter()
            .filter_map(|channel| some_text(&channel["id"]))
            .collect())
    }

    pub async fn name_of(&self, user: &str) -> Option<String> {
        self.caches
            .members
            .try_get_with_by_ref(user, self.member(user))
            .await
            .ok()?
            .name
    }

    async fn authorize_by(
        &self,
        ChatAuthor { user, foreign, .. }: &ChatAuthor,
        rule: &AuthorRule,
    ) -> Result<Access, Fault> {
        if !(rule.allow_guests && rule.allow_external) {
            let us = self.identity().await?;
            let member = self
                .caches
                .members
                .try_get_with_by_ref(user, self.member(user))
                .await;
            let Member {
                team,
                enterprise,
                is_guest,
                is_stranger,
                ..
            } = member.map_err(Arc::unwrap_or_clone)?;
            let in_other_team =
                *foreign || (team.is_some() && us.team.is_some() && team != us.team);
            let in_our_organisation = enterprise.is_some() && enterprise == us.enterprise;
            if !rule.allow_external && (is_stranger || (in_other_team && !in_our_organisation)) {
                return Ok(Access::Refused(format!(
                    "{user} is from another organisation, and allow_external is not set"
                )));
            }
            if !rule.allow_guests && is_guest {
                return Ok(Access::Refused(format!(
                    "{user} is a guest, and allow_guests is not set"
                )));
            }
        }
        for group in &rule.groups {
            let members = self
                .caches
                .groups
                .try_get_with_by_ref(group, self.group(group))
                .await;
            if members.map_err(Arc::unwrap_or_clone)?.contains(user) {
                return Ok(Access::Granted);
            }
        }
        Ok(match rule.groups.as_slice() {
            [] => Access::Granted,
            _ => Access::Refused(format!("{user} is in none of the allowed groups")),
        })
    }

    async fn member(&self, id: &str) -> Result<Member, Fault> {
        let user = match self.read("users.info", &[("user", id)]).await {
            Ok(mut body) => body["user"].take(),
            Err(fault) if is_error(&fault, &["user_not_found", "user_not_visible"]) => {
                serde_json::Value::Null
            }
            Err(fault) => return Err(fault),
        };
        Ok(Member {
            name: some_text(&user["profile"]["display_name"])
                .or_else(|| some_text(&user["real_name"])),
            team: some_text(&user["team_id"]),
            enterprise: some_text(&user["enterprise_user"]["enterprise_id"]),
            is_guest: user["is_restricted"] == true || user["is_ultra_restricted"] == true,
            is_stranger: user["is_stranger"] == true || !user.is_object(),
        })
    }

    async fn group(&self, id: &str) -> Result<Arc<Vec<String>>, Fault> {
        let users = self
            .read_all(
                "usergroups.users.list",
                &[("usergroup", id)],
                "users",
                OnLimit::Fail,
            )
            .await?;
        Ok(Arc::new(users.iter().filter_map(some_text).collect()))
    }
}
