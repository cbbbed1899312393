//! The `spend` command, which reports what runs have cost.

use chrono::{Days, Utc};
use ratchetd_core::text::{count, join};
use serde::Serialize;

use super::format::{Format, or_dash};
use super::session::{Session, SessionCommand};
use crate::runtime::ops::spend::{Amount, Dimension, Group, Report, Totals};

#[derive(clap::Args)]
pub struct Arguments {
    /// What to group the report by, as a comma-separated list
    #[arg(
        long,
        value_enum,
        value_delimiter = ',',
        ignore_case = true,
        default_value = "day,agent,model,requester"
    )]
    by: Vec<Dimension>,
    /// How many UTC days to cover, counting back from today
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..))]
    days: u16,
    /// Only this agent's runs
    #[arg(long)]
    agent: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct JsonRow<'a> {
    #[serde(flatten)]
    group: &'a Group,
    #[serde(flatten)]
    totals: &'a Totals,
}

impl SessionCommand for Arguments {
    async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let terminal = &session.terminal;
        let mut report = Report {
            by: &self.by,
            since: Utc::now().date_naive() - Days::new((self.days - 1).into()),
            agent: self.agent.as_deref(),
            rows: Default::default(),
        };
        report.gather(&session.store).await?;
        let groups = report.rows.iter();
        if self.format.json {
            let rows = groups.map(|(group, totals)| JsonRow { group, totals });
            return Ok(terminal.print_json_lines(rows)?);
        }
        if report.rows.is_empty() {
            let period = count(self.days.into(), "day");
            terminal.print(format!("Nothing was spent in the last {period}."));
            return Ok(());
        }
        let heading = [
            "FOR",
            "AGENT",
            "JUDGE",
            "IMPROVEMENT",
            "TOTAL",
            "ATTEMPTS SAVED",
            "ESTIMATED SAVINGS",
        ];
        terminal.print_table(heading, groups.map(|(group, totals)| row(group, totals)));
        terminal.print("\n~ is an estimate. Attempts saved are counted against each run's cap, at its mean cost.");
        Ok(())
    }
}

fn row(group: &Group, totals: &Totals) -> [String; 7] {
    let names = [
        group.day.map(|day| day.to_string()),
        group.agent.clone(),
        group.model.clone(),
        group.requester.clone(),
    ];
    [
        join(names.into_iter().flatten(), "  "),
        format_amount(&totals.by_agent),
        format_amount(&totals.by_judge),
        format_amount(&totals.by_improvement),
        format_amount(&totals.total),
        format!(
            "{} ({} by policy)",
            totals.attempts_saved, totals.attempts_saved_by_policy
        ),
        or_dash(
            totals
                .estimated_savings_usd
                .map(|usd| format!("~${usd:.4}")),
        ),
    ]
}

fn format_amount(amount: &Amount) -> String {
    let about = if amount.estimated { "~" } else { "" };
    let tokens = amount.tokens;
    match amount.cost_usd {
        Some(usd) => format!("{about}${usd:.4} ({tokens} tokens)"),
        None if tokens == 0 => "-".to_owned(),
        None => format!("{about}{tokens} tokens"),
    }
}
