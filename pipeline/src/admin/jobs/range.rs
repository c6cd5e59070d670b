//! Vert.x Kue's lists, which go by positions.

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::{array, listing};
use crate::admin::hub::State;
use crate::admin::limits::RANGE;
use crate::admin::refusal::{Path, Refusal};
use crate::jobs::{self, Queue};

pub(super) async fn list(hub: State, Path(parts): Path<Vec<(String, String)>>) -> Result<Response, Refusal> {
    // The prefix that it is mounted under may have parameters too.
    let own = parts.iter().rposition(|(name, _)| name == "a").unwrap_or(0);
    let (queue, parts) = (hub.queue()?, Vec::from_iter(parts[own..].iter().map(|(_, part)| part.as_str())));
    let (filter, from, to, order) = match &parts[..] {
        [filter @ .., from, "to", to] if filter.len() <= 2 => (filter, from, to, "asc"),
        [filter @ .., from, "to", to, order] => (filter, from, to, *order),
        [job_type, state, "stats"] => {
            return Ok(Json(json!({ "count": queue.counts_of(job_type).await?.of(state.parse()?) })).into_response());
        }
        _ => return Err(Refusal::not_found("a list is /jobs[[/TYPE]/STATE]/FROM/to/TO[/ORDER]")),
    };
    let is_descending = match order.to_lowercase().as_str() {
        "asc" => false,
        "desc" => true,
        _ => return Err(Refusal::bad(format!("the order is `asc` or `desc`, not {order:?}"))),
    };
    let position = |text: &str| text.parse().map_err(|_| Refusal::bad(format!("{text:?} is not a position")));
    let (job_type, state) =
        (filter.iter().rev().nth(1).copied(), filter.last().map(|state| state.parse()).transpose()?);
    let ids = ids(queue, job_type, state, [position(from)?, position(to)?], is_descending).await?;
    array::respond(hub.0, ids).await
}

async fn ids(
    queue: &Queue,
    job_type: Option<&str>,
    state: Option<jobs::State>,
    ends: [i64; 2],
    is_descending: bool,
) -> Result<Vec<u64>, Refusal> {
    let counts = match job_type {
        Some(job_type) => queue.counts_of(job_type).await?,
        None => queue.counts().await?,
    };
    let len =
        state.map_or(jobs::State::ALL.map(|state| counts.of(state)).iter().sum(), |state| counts.of(state)) as i64;
    let [from, to] = ends.map(|end| if end < 0 { end + len } else { end });
    let from = from.max(0);
    if to.saturating_sub(from) >= RANGE as i64 {
        return Err(Refusal::bad(format!(
            "a range has at most {RANGE} jobs, and this asks for {} positions",
            (to - from) as u64 + 1
        )));
    }
    // Positions from the end are counted from there, which is quick, and right while jobs are added at the other.
    let is_from_the_end = ends[0] < 0 && ends[1] < 0;
    let skip = if is_from_the_end { len - 1 - to.max(-1) } else { from };
    let page = listing(job_type, state).skip(skip as u64).take((to.saturating_sub(from) + 1).max(0) as usize);
    let mut ids = queue.ids(if is_descending == is_from_the_end { page } else { page.newest_first() }).await?;
    if is_from_the_end {
        ids.reverse();
    }
    Ok(ids)
}
