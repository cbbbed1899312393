//! The handler of `/api/overview`.

use axum::extract::{Query, State};
use chrono::{Days, Utc};
use chrono_tz::Tz;

use super::parameters::Parameters;
use super::{AdminState, ApiResult};
use crate::runtime::ops::figures::Overview;
use crate::runtime::ops::time::parse_zone;

const DEFAULT_DAYS: u64 = 14;
const MAX_DAYS: u64 = 366;

pub async fn figures(State(admin): AdminState, Query(mut query): Query<Parameters>) -> ApiResult {
    let day_count = query.take_count("days", DEFAULT_DAYS, MAX_DAYS)?;
    let zone = query.take("zone", parse_zone)?.unwrap_or(Tz::UTC);
    query.finish()?;
    let today = Utc::now().with_timezone(&zone).date_naive();
    let since = today - Days::new(day_count - 1);
    let overview = admin
        .read_index(|index| Overview::of(index, since, zone))
        .await?;
    admin.respond(overview)
}
