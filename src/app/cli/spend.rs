//! `spend`

use chrono::{Days, Utc};
use ratchetd_core::text::{count, join};
use serde::Serialize;

use super::{Format, Session};
use crate::runtime::ops::spend::{Amount, Dimension, Group, Report, Totals};

#[derive(clap::Args)]
pub struct Arguments {
    /// What to divide the report by, with commas between several
    #[arg(
        long,
        value_enum,
        value_delimiter = ',',
        ignore_case = true,
        default_value = "day,agent,model,requester"
    )]
    by: Vec<Dimension>,
    /// How many days to cover, by UTC and with today as the first
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..))]
    days: u16,
    /// Only this agent's runs
    #[arg(long)]
    agent: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    group: &'a Group,
    #[serde(flatten)]
    totals: &'a Totals,
}

pub async fn spend(
    Session {
        store, terminal, ..
    }: &Session,
    arguments: Arguments,
) -> anyhow::Result<()> {
    let Arguments {
        by,
        days,
        agent,
        format,
    } = arguments;
    let since = Utc::now().date_naive() - Days::new((days - 1).into());
    let mut report = Report {
        by: &by,
        since,
        agent: agent.as_deref(),
        rows: Default::default(),
    };
    report.gather(store).await?;
    if format.json {
        return Ok(report
            .rows
            .iter()
            .try_for_each(|(group, totals)| terminal.json(&Row { group, totals }))?);
    }
    if report.rows.is_empty() {
        terminal.say(format!(
            "Nothing was spent in the last {}.",
            count(days.into(), "day")
        ));
        return Ok(());
    }
    let rows = report.rows.iter().map(
        |(
            Group {
                day,
                agent,
                model,
                requester,
            },
            totals,
        )| {
            let names = [
                day.map(|day| day.to_string()),
                agent.clone(),
                model.clone(),
                requester.clone(),
            ];
            [
                join(names.into_iter().flatten(), "  "),
                amount(&totals.by_agent),
                amount(&totals.by_judge),
                amount(&totals.by_improvement),
                amount(&totals.total),
                format!(
                    "{} ({} by policy)",
                    totals.attempts_saved, totals.attempts_saved_by_policy
                ),
                totals
                    .estimated_savings_usd
                    .map_or("-".to_owned(), |usd| format!("~${usd:.4}")),
            ]
        },
    );
    terminal.table(
        [
            "FOR",
            "AGENT",
            "JUDGE",
            "IMPROVEMENT",
            "TOTAL",
            "ATTEMPTS SAVED",
            "ESTIMATED SAVINGS",
        ],
        rows,
    );
    terminal.say(
        "\n~ is an estimate. Attempts saved are counted against each run's cap, at its mean cost.",
    );
    Ok(())
}

fn amount(
    Amount {
        tokens,
        cost_usd,
        estimated,
    }: &Amount,
) -> String {
    let about = if *estimated { "~" } else { "" };
    match cost_usd {
        Some(usd) => format!("{about}${usd:.4} ({tokens} tokens)"),
        None if *tokens == 0 => "-".to_owned(),
        None => format!("{about}{tokens} tokens"),
    }
}
