//! Mail: read over IMAP without marking anything, and sent over SMTP.

mod account;
mod content;
mod dmarc;
mod doctor;
mod email;
#[cfg(test)]
mod fuzz;
mod imap;
mod intake;
mod mime;
mod oauth;
mod quoted;
mod search_tool;
mod smtp;

use std::collections::BTreeMap;
use std::sync::Arc;

use account::Account;
use async_trait::async_trait;
use chrono::TimeDelta;
use ratchetd_core::fault::Fault;

use super::{Doctor, Integration, Purpose};
use crate::config::{Config, Settings, Triggers};
use crate::ports::{Services, not_configured};
use crate::runtime::intake::{IntakeContext, Listener};

pub struct Mail;

type Accounts = BTreeMap<String, Arc<Account>>;

#[async_trait]
impl Integration for Mail {
    fn connect(
        &self,
        settings: &Settings,
        _: Purpose<'_>,
        services: &mut Services,
    ) -> anyhow::Result<()> {
        let mut accounts = Accounts::new();
        for (name, mailbox) in &settings.mailboxes {
            let account = Arc::new(Account::new(name, mailbox, &settings.data_dir));
            services.mailers.insert(name.clone(), account.clone());
            accounts.insert(name.clone(), account);
        }
        services.clients.insert(accounts);
        Ok(())
    }

    fn listener(&self, context: &IntakeContext) -> anyhow::Result<Option<Arc<dyn Listener>>> {
        Ok(Some(Arc::new(intake::MailIntake(context.clone()))))
    }

    fn describe_triggers(&self, triggers: &Triggers) -> Vec<String> {
        triggers
            .mail
            .iter()
            .map(|trigger| format!("mail to {}", trigger.mailbox))
            .collect()
    }

    async fn examine(&self, config: &Config, doctor: &mut dyn Doctor) -> Option<TimeDelta> {
        doctor::examine(config, doctor).await;
        None
    }
}

fn account<'a>(services: &'a Services, name: &str) -> Result<&'a Account, Fault> {
    let accounts = services.clients.get::<Accounts>();
    match accounts.and_then(|accounts| accounts.get(name)) {
        Some(account) => Ok(account),
        None => Err(not_configured(&format!("mailboxes.{name}"))),
    }
}
