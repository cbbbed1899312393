//! Checks that the token and its account may do all that the agents need, in each of their repositories.

use std::collections::BTreeSet;

use anyhow::{anyhow, ensure};
use chrono::TimeDelta;
use ratchetd_core::event::{Permission, Repository};
use ratchetd_core::fault::Fault;
use ratchetd_core::text::join;
use reqwest::Method;
use serde_json::{Value, json};

use super::client::Client;
use super::paging::List;
use super::permissions::{Team, is_listed};
use super::{GITEA, webhooks};
use crate::config::Config;
use crate::integrations::doctor::{Doctor, clock_drift, with_cure};
use crate::integrations::forge::needs::{self, Level, Needs};
use crate::net::json::text;

/// Returns how far Gitea's clock is from ours.
pub(super) async fn examine(config: &Config, doctor: &mut dyn Doctor) -> Option<TimeDelta> {
    let settings = config.settings.gitea.as_ref()?;
    let signed_in = async {
        let client = Client::new(settings)?;
        let server = Server::greet(&client).await?;
        anyhow::Ok((client, server))
    };
    let (client, server) = match signed_in.await {
        Ok(found) => found,
        Err(error) => {
            doctor.report("gitea", Err(error));
            return None;
        }
    };
    doctor.report("gitea", Ok(server.describe()));
    let relies_on_webhooks = settings.webhook_secret.is_some() && settings.poll.is_none();
    for (name, needs) in needs::by_repo(&client, GITEA, config, doctor).await {
        let repo = Repository::named(&name);
        let finding = inspect(&client, &repo, &needs).await;
        let is_usable = finding.is_ok();
        report(doctor, &format!("gitea {name}"), finding);
        if is_usable && relies_on_webhooks && needs.author_permission.is_some() {
            let finding = webhooks::inspect(&client, &repo, &needs, server.is_forgejo()).await;
            report(doctor, &format!("gitea {name} webhook"), finding);
        }
    }
    server.drift
}

/// What a check that did not fail has to say.
pub(super) enum Finding {
    Good(String),
    Warning(String),
}

fn report(doctor: &mut dyn Doctor, subject: &str, finding: anyhow::Result<Finding>) {
    match finding {
        Ok(Finding::Good(detail)) => doctor.report(subject, Ok(detail)),
        Ok(Finding::Warning(doubt)) => doctor.warn(subject, &doubt),
        Err(error) => doctor.report(subject, Err(error)),
    }
}

struct Server {
    version: String,
    login: String,
    drift: Option<TimeDelta>,
}

impl Server {
    async fn greet(client: &Client) -> anyhow::Result<Self> {
        let response = client.fetch(client.api_url(&["version"])).await;
        let response = response
            .map_err(|fault| anyhow!("{fault}. Check url under [gitea], and the network."))?;
        ensure!(
            !response.is_unknown_route(),
            "there is no Gitea at {}; set url under [gitea] to the site's front page",
            client.site
        );
        let drift = clock_drift(response.http.date());
        let about = response.into_json().map_err(with_cure)?;
        let login = client.login().await.map_err(with_cure)?;
        Ok(Self {
            version: text(&about["version"]).to_owned(),
            login: login.unwrap_or_default().to_owned(),
            drift,
        })
    }

    /// Forgejo's version ends with that of the Gitea whose API it has, as in `11.0.0+gitea-1.22.0`.
    fn is_forgejo(&self) -> bool {
        self.version.contains("+gitea")
    }

    fn describe(&self) -> String {
        let product = if self.is_forgejo() {
            "Forgejo"
        } else {
            "Gitea"
        };
        format!(
            "{product} {} knows the token as {}",
            self.version, self.login
        )
    }
}

async fn inspect(client: &Client, repo: &Repository, needs: &Needs) -> anyhow::Result<Finding> {
    let details = client.get(repo, &[]).await.map_err(with_cure)?;
    let scopes = missing_scopes(client, repo, needs, &details)
        .await
        .map_err(with_cure)?;
    ensure!(
        scopes.is_empty(),
        "the token lacks {}; make a new one with these scopes too",
        join(&scopes, ", ")
    );
    if needs.pushes() {
        ensure!(
            details["archived"] != true && details["mirror"] != true,
            "it is archived or a mirror, so nothing can be pushed to it; name another repository"
        );
        ensure!(
            details["permissions"]["push"] != false,
            "it can only be read; give the token's account write access"
        );
        ensure!(
            details["has_pull_requests"] != false,
            "it has pull requests turned off; turn them on in its settings"
        );
    }
    let access = needs.describe_access();
    let caveat = who_cannot_be_told(client, repo, needs, &details).await;
    Ok(match caveat.map_err(with_cure)? {
        Some(caveat) => Finding::Warning(format!("{access}, but {caveat}")),
        None => Finding::Good(access),
    })
}

/// A token cannot ask for its own scopes, so each is tried. Gitea checks the scope before it looks at what is asked, so
/// a write is tried with an empty body, which changes nothing.
async fn missing_scopes(
    client: &Client,
    repo: &Repository,
    needs: &Needs,
    details: &Value,
) -> Result<BTreeSet<String>, Fault> {
    let level = |permission| needs.permissions.get(permission).copied();
    let mut probes = Vec::new();
    if level("pull_requests") == Some(Level::Write) {
        probes.push((Method::POST, client.url(repo, &["pulls"])));
    }
    // A pull request's comments and labels count as an issue's.
    match level("issues").max(level("pull_requests")) {
        Some(Level::Write) => probes.push((Method::POST, client.url(repo, &["issues"]))),
        Some(Level::Read) => probes.push((Method::GET, client.url(repo, &["issues"]))),
        None => {}
    }
    if needs.author_permission.is_some() && has_teams(client, repo).await? {
        let owner = text(&details["owner"]["login"]);
        probes.push((Method::GET, client.api_url(&["orgs", owner])));
    }
    let mut missing = BTreeSet::new();
    for (method, url) in probes {
        let body = (method == Method::POST).then(|| json!({}));
        let response = client.call(method, url, body.as_ref()).await?;
        missing.extend(response.missing_scope());
    }
    Ok(missing)
}

/// Only an organisation's repository has teams.
async fn has_teams(client: &Client, repo: &Repository) -> Result<bool, Fault> {
    let response = client.fetch(client.url(repo, &["teams"])).await?;
    Ok(response.status().is_success())
}

/// Says who will be refused although they may have the permission that a trigger asks for.
async fn who_cannot_be_told(
    client: &Client,
    repo: &Repository,
    needs: &Needs,
    details: &Value,
) -> Result<Option<String>, Fault> {
    let is_admin = details["permissions"]["admin"] == true;
    match needs.author_permission {
        None | Some(Permission::Read) => return Ok(None),
        Some(Permission::Admin) if !is_admin => {
            return Ok(Some(
                "Gitea shows a writer only the owners as administrators, so `permission = \"admin\"` refuses the others"
                    .to_owned(),
            ));
        }
        Some(Permission::Write | Permission::Admin) => {}
    }
    let Some(teams) = client.teams(repo).await? else {
        return Ok(Some(
            "its teams cannot be listed, so writers may be refused".to_owned(),
        ));
    };
    let hidden = teams
        .iter()
        .filter(|team| team.members.is_none() && !team.is_owners);
    let (writing, reading): (Vec<_>, Vec<_>) = hidden.partition(|team| team.has(Permission::Write));
    if reading.is_empty() {
        let readers = seeming_readers(&teams, client.known_login().unwrap_or_default());
        if readers.is_empty() {
            return Ok(None);
        }
        if writing.is_empty() {
            return if is_admin {
                Ok(None)
            } else {
                doubtful_collaborators(client, repo, readers).await
            };
        }
    }
    let names = writing.iter().chain(&reading).map(|team| &team.name);
    Ok(Some(format!(
        "some writers may be refused, because Gitea hides who is only in a team that cannot write; add the token's account to the teams {}",
        join(names, ", ")
    )))
}

/// Lists the others whom we see in a team that cannot write, and in none that can.
fn seeming_readers<'a>(teams: &'a [Team], own_login: &str) -> BTreeSet<&'a str> {
    let (writing, reading): (Vec<_>, Vec<_>) =
        teams.iter().partition(|team| team.has(Permission::Write));
    let is_writer = |login: &str| {
        writing
            .iter()
            .any(|team| team.includes(login) == Some(true))
    };
    reading
        .into_iter()
        .flat_map(|team| team.members.iter().flatten())
        .map(|member| text(&member["login"]))
        .filter(|login| !login.eq_ignore_ascii_case(own_login) && !is_writer(login))
        .collect()
}

/// Names those of `readers` who are collaborators too. Only an administrator is shown whether they can write.
async fn doubtful_collaborators(
    client: &Client,
    repo: &Repository,
    mut readers: BTreeSet<&str>,
) -> Result<Option<String>, Fault> {
    let list = List::new(client.url(repo, &["collaborators"]));
    if let Some(collaborators) = client.list_if_shown(list).await? {
        readers.retain(|login| is_listed(&collaborators, login));
    }
    Ok((!readers.is_empty()).then(|| {
        format!(
            "some writers may be refused, because Gitea hides whether a collaborator in a team that cannot write has \
             write access; put {} and the token's account in a team that can write, or make that account an \
             administrator of the repository",
            join(&readers, ", ")
        )
    }))
}
