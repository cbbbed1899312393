//! Checks that the token or the App may do all that the agents need, in each of their repositories.

use anyhow::ensure;
use chrono::TimeDelta;
use ratchetd_core::event::Repository;
use ratchetd_core::text::join;
use reqwest::Method;

use super::GITHUB;
use super::client::Client;
use super::grants::{self, Lacks, Prober};
use crate::config::Config;
use crate::integrations::doctor::{Doctor, clock_drift, with_cure};
use crate::integrations::forge::needs::{self, Needs};

/// Returns how far GitHub's clock is from ours.
pub(super) async fn examine(config: &Config, doctor: &mut dyn Doctor) -> Option<TimeDelta> {
    let settings = config.settings.github.as_ref()?;
    let client = match Client::new(settings) {
        Ok(client) => client,
        Err(error) => {
            doctor.report("github", Err(error));
            return None;
        }
    };
    let mut inspector = Inspector {
        client: &client,
        relies_on_webhooks: settings.webhook_secret.is_some() && settings.poll.is_none(),
        prober: Prober::default(),
        max_drift: None,
    };
    for (name, needs) in needs::by_repo(&client, GITHUB, config, doctor).await {
        let finding = inspector.inspect(&Repository::named(&name), &needs).await;
        doctor.report(&format!("github {name}"), finding);
    }
    inspector.max_drift
}

struct Inspector<'a> {
    client: &'a Client,
    relies_on_webhooks: bool,
    prober: Prober,
    max_drift: Option<TimeDelta>,
}

impl Inspector<'_> {
    async fn inspect(&mut self, repo: &Repository, needs: &Needs) -> anyhow::Result<String> {
        let client = self.client;
        let response = client
            .call(Method::GET, repo, client.url(repo, &[]), None)
            .await
            .map_err(with_cure)?;
        self.max_drift = self.max_drift.max(clock_drift(response.http.date()));
        // Only a classic token has this header.
        let scopes = response.http.header("x-oauth-scopes").map(str::to_owned);
        let details = response.into_json().map_err(with_cure)?;
        if client.credentials.is_app() {
            let lacks = grants::of_app(client, repo, needs)
                .await
                .map_err(with_cure)?;
            return self.describe_app(&lacks, needs);
        }
        // This is what the account may do, which can be more than its token may.
        ensure!(
            !needs.pushes() || details["permissions"]["push"] != false,
            "it can only be read; give the token's account write access"
        );
        let Some(scopes) = scopes else {
            let lacks = self.prober.lacks(client, repo, &details, needs).await;
            return describe_fine_grained(lacks.map_err(with_cure)?, needs);
        };
        ensure!(
            grants::scopes_suffice(&scopes, details["private"] != false, needs),
            "the token lacks the scope repo; add it in the token's settings"
        );
        Ok(needs.describe_access())
    }

    fn describe_app(&self, lacks: &Lacks, needs: &Needs) -> anyhow::Result<String> {
        let mut missing = permission_names(lacks);
        if self.relies_on_webhooks {
            missing.extend(
                lacks
                    .events
                    .iter()
                    .map(|event| format!("the event {event}")),
            );
        }
        ensure!(
            missing.is_empty(),
            "the App lacks {}; add them under Permissions & events, and accept the change where it is installed",
            join(&missing, ", ")
        );
        Ok(needs.describe_access())
    }
}

fn describe_fine_grained(mut lacks: Lacks, needs: &Needs) -> anyhow::Result<String> {
    // GitHub offers no such permission for these tokens, so it is no use to ask for it.
    let lacks_checks = lacks.permissions.remove("checks").is_some();
    let mut problems = Vec::new();
    if !lacks.permissions.is_empty() {
        let missing = join(permission_names(&lacks), ", ");
        problems.push(format!(
            "the token lacks {missing}; add them in its settings, and select this repository there"
        ));
    }
    if lacks_checks && needs.needs_every_check {
        problems.push(
            "a fine-grained token cannot read every check, so `github_checks = true` never passes; list the jobs and the \
             statuses there by name, or use a GitHub App or a classic token"
                .to_owned(),
        );
    }
    ensure!(problems.is_empty(), "{}", problems.join(". Also, "));
    let mut access = needs.describe_access();
    if lacks_checks {
        access += ", but a fine-grained token cannot read check runs, so CI is seen only in GitHub Actions and in statuses";
    }
    Ok(access)
}

fn permission_names(lacks: &Lacks) -> Vec<String> {
    let permissions = lacks.permissions.iter();
    permissions
        .map(|(name, level)| format!("{name}: {}", level.name()))
        .collect()
}
