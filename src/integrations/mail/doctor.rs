//! Checks that each mailbox can be logged in to.

use anyhow::ensure;
use chrono::{TimeDelta, Utc};

use super::account::Account;
use super::imap::Search;
use crate::config::Config;
use crate::integrations::Doctor;

/// This many of the newest messages are read, to see who wrote their `Authentication-Results`.
const SAMPLE_SIZE: usize = 10;
const MAX_HEADER_BYTES: usize = 64 << 10;

pub(super) async fn examine(config: &Config, doctor: &mut dyn Doctor) {
    for (name, mailbox) in &config.settings.mailboxes {
        let account = Account::new(name, mailbox, &config.settings.data_dir);
        if mailbox.imap.is_some() {
            let finding = account
                .open()
                .await
                .map(|_| format!("{} can be read", mailbox.folder));
            doctor.report(&format!("imap {name}"), finding.map_err(Into::into));
        }
        if mailbox.imap.is_some()
            && mailbox.dmarc
            && let Some(id) = &mailbox.authserv_id
        {
            let finding = check_authserv_id(&account, id.trim()).await;
            doctor.report(&format!("dmarc {name}"), finding);
        }
        if mailbox.smtp.is_some() {
            let finding = account
                .test_smtp()
                .await
                .map(|()| "it takes our login".to_owned());
            doctor.report(&format!("smtp {name}"), finding.map_err(Into::into));
        }
    }
}

/// With a wrong `authserv_id`, every mail would be ignored.
async fn check_authserv_id(account: &Account, id: &str) -> anyhow::Result<String> {
    let mut folder = account.open().await?;
    let recent = Search {
        since: Some(Utc::now() - TimeDelta::days(30)),
        ..Search::default()
    };
    let uids = folder.search(&recent).await?;
    let mut names = Vec::new();
    for uid in uids.into_iter().rev().take(SAMPLE_SIZE) {
        if let Some(email) = folder.fetch(uid, MAX_HEADER_BYTES).await? {
            names.extend(email.authserv_id());
        }
    }
    let Some(newest) = names.first() else {
        return Ok(
            "no recent mail has Authentication-Results to compare with `authserv_id`".to_owned(),
        );
    };
    ensure!(
        names.iter().any(|name| name.eq_ignore_ascii_case(id)),
        "no recent mail's Authentication-Results starts with {id:?}, and the newest starts with {newest:?}. If that is \
         your server's name, set `authserv_id` to it."
    );
    Ok(format!("recent mail was checked by {id:?}"))
}
