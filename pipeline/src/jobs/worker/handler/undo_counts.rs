//! How often a job has undone each of its calls. A call's uid depends on its count, so the counts outlive the attempt.
//!
//! An attempt raises a count before it makes the undo, and lowers the count again if the undo fails. The store refuses
//! both writes once the job has been claimed again. So a later attempt either sees the raised count and uses a new uid,
//! or keeps the old uid, whose effect the earlier attempt then leaves alone.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::OnceCell;
use tokio::time::sleep;

use crate::Error;
use crate::core::lock;
use crate::jobs::client::{Job, POLL_INTERVAL};
use crate::jobs::model::{JobError, State};
use crate::jobs::store::{Change, ChangeReply, EventPage, Guard, LogEntry, StoredEventKind};
use crate::jobs::worker::logging;
use crate::store::StoreError;

/// Starts the name of each entry that holds an undo count. The call's key follows as 32 hexadecimal digits.
const ENTRY_PREFIX: &str = "undo:";

/// Identifies one call of a step, in every attempt of a job.
type CallHash = u128;

/// One attempt's copy of its job's undo counts. The default has none, and suits a pipeline that cannot undo.
#[derive(Default)]
pub(crate) struct UndoCounts {
    counts: Mutex<HashMap<CallHash, u32>>,
    /// Whether an undo has been refused. The attempt then makes no more, so that it undoes no step out of order.
    is_refused: AtomicBool,
    /// Whether the attempt may undo its job, once the job has been found to be removed.
    may_undo_removed_job: OnceCell<bool>,
}

impl UndoCounts {
    /// Picks the undo counts from a job's entries.
    pub(super) fn of(entries: &[(String, String)]) -> Result<Self, JobError> {
        let mut counts = HashMap::new();
        for (name, value) in entries {
            let Some(call) = name.strip_prefix(ENTRY_PREFIX) else { continue };
            let (Ok(call), Ok(count)) = (CallHash::from_str_radix(call, 16), value.parse()) else {
                let problem = format!("is damaged: its entry {name:?} is no undo count");
                return Err(JobError::Json { what: "the stored job", problem });
            };
            counts.insert(call, count);
        }
        Ok(Self { counts: Mutex::new(counts), ..Self::default() })
    }

    pub(super) fn get(&self, call: CallHash) -> u32 {
        lock(&self.counts).get(&call).copied().unwrap_or(0)
    }

    /// Counts an undo of the call that is about to be made, and returns whether it may be made. It may if this is the
    /// job's latest attempt, and the job is active, has failed or was removed. Otherwise the attempt is cancelled.
    pub(super) async fn raise(&self, job_type: &str, job: &Job, call: CallHash) -> Result<bool, Error> {
        if self.is_refused.load(Relaxed) {
            return Ok(false);
        }
        let count = self.get(call).saturating_add(1);
        let may_undo = match write_count(job_type, job, call, count, &[State::Active, State::Failed]).await? {
            ChangeReply::Done => true,
            ChangeReply::NotFound => {
                let read_log = || keep_trying(job_type, job, || was_removed_after_this_attempt(job));
                *self.may_undo_removed_job.get_or_try_init(read_log).await?
            }
            _ => false,
        };
        if may_undo {
            lock(&self.counts).insert(call, count);
        } else if !self.is_refused.swap(true, Relaxed) {
            logging::refused_undo(job_type, job);
            job.cancel_attempt();
        }
        Ok(may_undo)
    }

    /// Takes back the count of an undo that has not succeeded, unless a later attempt may have read the count.
    pub(super) async fn lower(&self, job_type: &str, job: &Job, call: CallHash) -> Result<(), Error> {
        let count = self.get(call).saturating_sub(1);
        lock(&self.counts).insert(call, count);
        if let ChangeReply::Stale = write_count(job_type, job, call, count, &State::ALL).await? {
            logging::overtaken_undo(job_type, job);
        }
        Ok(())
    }
}

/// Writes a call's count, if this is the job's latest attempt and the job is in one of these states.
async fn write_count(
    job_type: &str,
    job: &Job,
    call: CallHash,
    count: u32,
    states: &[State],
) -> Result<ChangeReply, JobError> {
    let (id, token) = (job.id(), job.claim().token);
    let (name, value) = (format!("{ENTRY_PREFIX}{call:032x}"), count.to_string());
    let change = Change::SetEntry { id, guard: Guard::States(states.to_vec()), token, name, value };
    keep_trying(job_type, job, || job.queue().write_one(change.clone())).await
}

/// Returns whether the event log shows that the job was removed without completing or starting again after this
/// attempt's claim. Only the log can tell such a job from one that a later attempt has completed and removed.
async fn was_removed_after_this_attempt(job: &Job) -> Result<bool, JobError> {
    let mut cursor = job.last_event();
    let mut has_started = false;
    loop {
        let EventPage { missed, entries } = job.queue().0.store.events(cursor).await?;
        // If the log has dropped events, another attempt may have been among them.
        if entries.is_empty() || missed > 0 {
            return Ok(false);
        }
        for LogEntry { last, events, .. } in entries {
            for event in events.iter().filter(|event| event.id == job.id()) {
                match event.kind {
                    StoredEventKind::Start | StoredEventKind::Complete if has_started => return Ok(false),
                    StoredEventKind::Start => has_started = true,
                    StoredEventKind::Remove => return Ok(true),
                    _ => {}
                }
            }
            cursor = last;
        }
    }
}

/// Repeats a request until the store answers. Like the worker with an outcome, it keeps trying after any error of the
/// store, since the attempt cannot otherwise know which uid the next attempt will use.
async fn keep_trying<T, F: Future<Output = Result<T, JobError>>>(
    job_type: &str,
    job: &Job,
    request: impl Fn() -> F,
) -> Result<T, JobError> {
    let mut has_warned = false;
    loop {
        match request().await {
            answer @ (Ok(_) | Err(JobError::NoRuntime | JobError::Store(StoreError::Newer { .. }))) => return answer,
            Err(error) if !has_warned => {
                has_warned = true;
                logging::unrecorded_undo(job_type, job, &error);
            }
            Err(_) => {}
        }
        sleep(POLL_INTERVAL).await;
    }
}
