//! Whether each calendar can be read, and each mailbox logged in to.

use anyhow::ensure;
use chrono::{TimeDelta, Utc};

use super::Doctor;
use crate::services::calendar::Calendar;
use crate::services::mail::Account;
use crate::text::{count, join};

impl Doctor<'_> {
    pub(super) async fn sources(&mut self) {
        let (settings, now) = (&self.config.settings, Utc::now().fixed_offset());
        for (name, calendar) in &settings.calendars {
            let agenda = Calendar::new(calendar, &settings.data_dir)
                .agenda(now..now + TimeDelta::days(7))
                .await;
            let finding = agenda.and_then(|agenda| {
                let problems = agenda
                    .problems
                    .iter()
                    .filter(|problem| problem.may_hide_events);
                let problems = join(problems.take(5).map(|problem| &problem.text), "; ");
                ensure!(problems.is_empty(), problems);
                Ok(format!(
                    "{} in the next seven days",
                    count(agenda.events.len(), "event")
                ))
            });
            let finding = finding.map_err(|why| {
                anyhow::anyhow!("{why:#}. Check [calendars.{name}], and the calendar itself.")
            });
            self.report(&format!("calendar {name}"), finding);
        }
        for (name, mailbox) in &settings.mailboxes {
            let account = Account::new(name, mailbox);
            if mailbox.imap.is_some() {
                let finding = account
                    .open()
                    .await
                    .map(|_| format!("{} can be read", mailbox.folder));
                self.report(&format!("imap {name}"), finding.map_err(Into::into));
            }
            if mailbox.smtp.is_some() {
                let finding = account
                    .test_smtp()
                    .await
                    .map(|()| "it takes our login".to_owned());
                self.report(&format!("smtp {name}"), finding.map_err(Into::into));
            }
        }
    }
}
