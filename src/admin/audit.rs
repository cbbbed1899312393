//! The handler of `/api/audit`.

use axum::extract::{Query, State};

use super::parameters::Parameters;
use super::{AdminState, ApiResult};
use crate::runtime::ops::time;
use crate::store::{AuditFilter, AuditOutcome};

const MAX_PAGE_SIZE: u64 = 200;

pub async fn list(State(admin): AdminState, Query(mut query): Query<Parameters>) -> ApiResult {
    let zone = query.take("zone", time::parse_zone)?;
    let zone = zone.unwrap_or(chrono_tz::UTC);
    let filter = AuditFilter {
        by: query.take("by", str::parse)?,
        action: query.take("action", str::parse)?,
        target: query.take("target", str::parse)?,
        outcome: query.take("outcome", parse_outcome)?,
        since: query.take("since", |text| time::parse_since(text, &zone))?,
        until: query.take("until", |text| time::parse_until(text, &zone))?,
    };
    let before = query.take("before", str::parse)?;
    let limit = query.take_count("limit", MAX_PAGE_SIZE, MAX_PAGE_SIZE)?;
    query.finish()?;
    let log = admin.store.audit();
    admin.respond(log.page(&filter, before, limit as usize).await?)
}

fn parse_outcome(text: &str) -> Result<AuditOutcome, &'static str> {
    serde_json::from_value(text.to_lowercase().into())
        .map_err(|_| "write done, unchanged, refused, failed or unknown")
}
