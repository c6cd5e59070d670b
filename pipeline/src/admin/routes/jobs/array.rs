//! Answers with a JSON array of jobs. A large array is read from the store only as fast as the client takes it.

use std::sync::Arc;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::stream;

use crate::admin::error::ApiError;
use crate::admin::limits::RANGE_PART_BYTES;
use crate::admin::state::AppState;
use crate::admin::transfer::Reservation;
use crate::jobs::limits::JOBS_PER_READ;
use crate::jobs::{JobError, Queue};

/// Answers with those of the jobs that still exist. The caller holds a [permit](AppState::job_permit).
pub(super) async fn respond(state: Arc<AppState>, ids: Vec<u64>) -> Result<Response, ApiError> {
    let queue = state.queue()?.clone();
    let first = read_part(&queue, &ids, ArrayPosition::default()).await?;
    let body = if first.end.next_index == ids.len() {
        Body::from(first.json)
    } else {
        let parts = ArrayStream {
            state,
            queue,
            ids,
            first: Some(first),
            position: ArrayPosition::default(),
            reservation: None,
        };
        Body::from_stream(stream::try_unfold(parts, ArrayStream::next))
    };
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

/// How much of the array has been written.
#[derive(Clone, Copy, Default)]
struct ArrayPosition {
    /// The index of the first id that has not been read.
    next_index: usize,
    needs_comma: bool,
}

/// A piece of the array's text, which ends with the job that takes it past [`RANGE_PART_BYTES`].
struct ArrayPart {
    json: Vec<u8>,
    end: ArrayPosition,
}

/// The state of an array that is streamed.
struct ArrayStream {
    state: Arc<AppState>,
    queue: Queue,
    ids: Vec<u64>,
    /// The part that was read before the response began.
    first: Option<ArrayPart>,
    position: ArrayPosition,
    /// The room for the part that is being sent.
    reservation: Option<Reservation>,
}

impl ArrayStream {
    /// Returns the next part once the budget has room for it, or `None` after the last part.
    async fn next(mut self) -> Result<Option<(Vec<u8>, Self)>, JobError> {
        self.reservation = None;
        if self.position.next_index == self.ids.len() {
            return Ok(None);
        }
        let part = match self.first.take() {
            Some(first) => Ok(first),
            None => self.read().await,
        };
        let size = |part: &Result<ArrayPart, JobError>| part.as_ref().map_or(0, |part| part.json.len());
        let (part, reservation) = self.state.response_budget.admit(part, size, || self.read()).await;
        let ArrayPart { json, end } = part?;
        self.position = end;
        self.reservation = Some(reservation);
        Ok(Some((json, self)))
    }

    /// Reads the part at the present position, and holds a permit only while it does.
    async fn read(&self) -> Result<ArrayPart, JobError> {
        let _permit = self.state.job_permit().await;
        read_part(&self.queue, &self.ids, self.position).await
    }
}

/// Reads jobs from `start` on, and writes them as the next part of the array.
async fn read_part(queue: &Queue, ids: &[u64], start: ArrayPosition) -> Result<ArrayPart, JobError> {
    let mut json = if start.next_index == 0 { b"[".to_vec() } else { Vec::new() };
    let mut end = start;
    // A job's size is unknown until it is read, so the reads start with one job and grow while the part has room.
    let mut count = 1;
    while end.next_index < ids.len() && json.len() < RANGE_PART_BYTES {
        let wanted = &ids[end.next_index..ids.len().min(end.next_index + count)];
        let mut jobs = queue.records(wanted).await?.into_iter().peekable();
        for &id in wanted {
            end.next_index += 1;
            let Some(job) = jobs.next_if(|job| job.id == id) else { continue };
            if end.needs_comma {
                json.push(b',');
            }
            end.needs_comma = true;
            serde_json::to_writer(&mut json, &job)
                .map_err(|error| JobError::Json { what: "a job", problem: format!("has no JSON form: {error}") })?;
            if json.len() >= RANGE_PART_BYTES {
                break;
            }
        }
        count = JOBS_PER_READ.min(count * 2);
    }
    if end.next_index == ids.len() {
        json.push(b']');
    }
    json.shrink_to_fit();
    Ok(ArrayPart { json, end })
}
