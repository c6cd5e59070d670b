//! Encodes changes for the scripts that write.

use redis::ScriptInvocation;
use serde::Serialize;

use crate::jobs::model::{QueueingKeys, State};
use crate::jobs::store::change::{AttemptsChange, Change, Guard, JobInsert, Transition};

/// A change in the form in which the general script takes it.
#[derive(Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum ScriptChange<'a> {
    /// Consecutive completions with the same wait, as one column for each field.
    Complete {
        wait: Option<u64>,
        ids: Vec<String>,
        tokens: Vec<u64>,
        results: Vec<Option<&'a str>>,
    },
    RegisterWorker {
        worker: String,
        lifetime: u64,
        description: &'a str,
    },
    UnregisterWorker {
        worker: String,
    },
    #[serde(untagged)]
    Other(&'a Change),
}

/// Returns the changes as MessagePack.
pub(super) fn pack_changes(changes: &[Change]) -> Vec<u8> {
    // A sweep would not see the times at which a batch of completions is pruned.
    let may_batch = !changes.iter().any(|change| matches!(change, Change::Sweep { .. }));
    let mut encoded = Vec::new();
    for change in changes {
        match change {
            Change::Transition(transition @ Transition { guard: Guard::Token(token), .. })
                if may_batch && is_plain_completion(transition) =>
            {
                add_completion(&mut encoded, transition, *token);
            }
            Change::RegisterWorker { worker, lifetime, description } => {
                let worker = worker_name(*worker);
                encoded.push(ScriptChange::RegisterWorker { worker, lifetime: *lifetime, description });
            }
            Change::UnregisterWorker { worker } => {
                encoded.push(ScriptChange::UnregisterWorker { worker: worker_name(*worker) });
            }
            _ => encoded.push(ScriptChange::Other(change)),
        }
    }
    rmp_serde::to_vec_named(&encoded).expect("changes hold only numbers and text")
}

/// Returns whether the transition only completes its job, which is then kept.
fn is_plain_completion(transition: &Transition) -> bool {
    let Transition { to, wait, attempts, ref error, cancels, ref update, .. } = *transition;
    let is_kept = to == State::Complete && wait != Some(0);
    is_kept && attempts == AttemptsChange::Keep && error.is_none() && !cancels && update.is_none()
}

/// Adds a completion to the batch at the end of the list, or starts a batch.
fn add_completion<'a>(encoded: &mut Vec<ScriptChange<'a>>, transition: &'a Transition, token: u64) {
    let (id, result) = (transition.id.to_string(), transition.result.as_deref());
    match encoded.last_mut() {
        Some(ScriptChange::Complete { wait, ids, tokens, results }) if *wait == transition.wait => {
            ids.push(id);
            tokens.push(token);
            results.push(result);
        }
        _ => {
            let wait = transition.wait;
            encoded.push(ScriptChange::Complete { wait, ids: vec![id], tokens: vec![token], results: vec![result] });
        }
    }
}

/// Returns a worker's id as a text that sorts as the number does. Lua's numbers cannot hold every id.
pub(super) fn worker_name(id: u64) -> String {
    format!("{id:020}")
}

/// Returns the field of the hash `jobs` that has the id of the job with this idempotency key.
pub(super) fn key_field(job_type: &str, key: &str) -> String {
    format!("key:{job_type}\0{key}")
}

/// Returns the job of a write that `save_one.lua` can do.
pub(super) fn single_plain_save(changes: &[Change]) -> Option<&JobInsert> {
    let [Change::Save(job)] = changes else { return None };
    let QueueingKeys { group, sequence, debounce_key, .. } = &job.keys;
    (group.is_none() && sequence.is_none() && debounce_key.is_none()).then_some(job)
}

/// Adds the arguments of `save_one.lua` that follow the request's number. `time` is empty for the server's own.
pub(super) fn add_save_arguments(invocation: &mut ScriptInvocation<'_>, job: &JobInsert, time: &str) {
    let JobInsert { job_type, priority, key, delay, definition, .. } = job;
    let status = (definition.len(), job_type, priority, false);
    let status = rmp_serde::to_vec(&status).expect("a status holds only numbers and text");
    // `layout.lua` has the letters of INDEX.
    let letter = if *delay > 0 { 'd' } else { char::from(b'P'.wrapping_add_signed(i8::from(*priority))) };
    // The short form of a status is a series of values, so the byte that starts the array is left out.
    invocation.arg(format!("hungry:{job_type}")).arg(&status[1..]);
    invocation.arg(format!("{job_type}\0{letter}")).arg(definition);
    if key.is_some() || *delay > 0 || !time.is_empty() {
        invocation.arg(time).arg(delay).arg(key.as_ref().map(|key| key_field(job_type, key)));
    }
}
