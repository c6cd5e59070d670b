//! Turns what the state machine has decided into one statement.

use super::events::pack_events;
use super::lists::list_of;
use super::load::FirstReads;
use super::statement::{Parameter, Statement, blob, blobs, flags, number, numbers, owned_texts, text_blobs, texts};
use crate::jobs::model::JobStatus;
use crate::jobs::store::change::RequestId;
use crate::jobs::store::machine::{Commit, Head, pack};
use crate::store::postgres::Pool;

/// Builds a statement that calls some functions in order.
struct WriteStatement<'a>(Statement<'a>);

impl<'a> WriteStatement<'a> {
    /// Adds a call that writes that many rows, unless there are none.
    fn add<A: IntoIterator<Item = Parameter<'a>>>(
        &mut self,
        function: &str,
        rows: usize,
        arguments: impl FnOnce() -> A,
    ) {
        if rows > 0 {
            self.0.push(", ");
            self.0.push_call(function, arguments());
        }
    }
}

/// Returns the statement that writes the commit, if the head still has the version that was read. The statement returns
/// one row if it has, and otherwise changes nothing.
pub(super) fn statement<'a>(
    pool: &'a Pool,
    first_reads: &FirstReads,
    request: Option<RequestId>,
    commit: &'a Commit<'_>,
    head: &Head,
) -> Statement<'a> {
    let FirstReads { snapshot, version, receipt, .. } = first_reads;
    let mut calls = WriteStatement(Statement::new(pool, "SELECT 1", []));
    if let Some(RequestId { sender, number: request }) = request {
        let earlier = receipt.as_ref().map(|(number, _)| *number);
        calls.add("put_receipt", 1, || [number(sender), number(earlier), number(request), blob(pack(&commit.replies))]);
    }
    let arrivals = &snapshot.arrivals;
    calls.add("clear_inbox", arrivals.len(), || [numbers(arrivals.iter().map(|arrival| arrival.id))]);
    add_jobs(&mut calls, commit);
    add_texts(&mut calls, commit);
    add_types_and_groups(&mut calls, commit, version + 1);
    add_schedules_and_workers(&mut calls, commit, snapshot.now);
    if let Some(minute) = &commit.ended_minute {
        calls.add("put_minute", 1, || [number(minute.slot()), blob(pack(minute))]);
    }
    calls.add("add_events", commit.events.len(), || {
        [
            number(snapshot.head.last_event),
            number(head.last_event),
            number(snapshot.now),
            blob(pack_events(&commit.events)),
        ]
    });

    let mut statement = calls.0;
    statement.push(" WHERE ");
    statement.push_call("replace_head", [number(*version), number(head.last_event), blob(pack(head))]);
    statement
}

fn add_jobs<'a>(calls: &mut WriteStatement<'a>, commit: &'a Commit<'_>) {
    let Commit { removed_jobs, definitions, new_jobs, changed_jobs, .. } = commit;
    calls.add("remove_jobs", removed_jobs.len(), || [numbers(removed_jobs.iter().copied())]);
    calls.add("add_definitions", definitions.len(), || {
        [
            numbers(definitions.keys().copied()),
            texts(definitions.values().map(|job| job.key.as_ref().map(|_| job.job_type.as_str()))),
            texts(definitions.values().map(|job| job.key.as_deref())),
            text_blobs(definitions.values().map(|job| job.definition.as_str())),
        ]
    });
    calls.add("add_jobs", new_jobs.len(), || {
        let statuses = new_jobs.iter().map(|(_, job)| job);
        changing_columns(new_jobs).into_iter().chain([
            texts(statuses.clone().map(|job| job.job_type.as_str())),
            texts(statuses.clone().map(|job| job.details.group.as_deref())),
            texts(statuses.map(|job| job.details.sequence.as_ref().map(|member| member.key.as_str()))),
        ])
    });
    calls.add("change_jobs", changed_jobs.len(), || changing_columns(changed_jobs));
}

/// Returns the jobs' ids, and the columns of theirs that can change.
fn changing_columns(jobs: &[(u64, JobStatus)]) -> [Parameter<'_>; 7] {
    let statuses = jobs.iter().map(|(_, job)| job);
    [
        numbers(jobs.iter().map(|(id, _)| *id)),
        numbers(statuses.clone().map(list_of)),
        numbers(statuses.clone().map(|job| unless_zero(job.due_at))),
        numbers(statuses.clone().map(JobStatus::rank_in_group)),
        numbers(statuses.clone().map(JobStatus::rank_in_sequence)),
        texts(statuses.clone().map(|job| job.details.debounce_key.as_deref())),
        blobs(statuses.map(pack)),
    ]
}

/// Adds the edited definitions, outcomes, log lines and entries of jobs.
fn add_texts<'a>(calls: &mut WriteStatement<'a>, commit: &'a Commit<'_>) {
    let Commit { edited_definitions, outcomes, log_lines, entries, .. } = commit;
    calls.add("edit_definitions", edited_definitions.len(), || {
        [numbers(edited_definitions.keys().copied()), text_blobs(edited_definitions.values().copied())]
    });
    calls.add("put_outcomes", outcomes.len(), || {
        let columns =
            outcomes.values().map(|outcome| outcome.as_ref().map(|outcome| outcome.columns()).unwrap_or_default());
        let results = text_blobs(columns.clone().map(|(result, _)| result));
        [numbers(outcomes.keys().copied()), results, text_blobs(columns.map(|(_, error)| error))]
    });
    calls.add("add_log_lines", log_lines.len(), || {
        [
            numbers(log_lines.iter().map(|(id, ..)| *id)),
            numbers(log_lines.iter().map(|(_, number, _)| *number)),
            text_blobs(log_lines.iter().map(|(.., line)| &**line)),
        ]
    });
    calls.add("put_entries", entries.len(), || {
        let names = text_blobs(entries.keys().map(|(_, name)| &**name));
        [numbers(entries.keys().map(|(id, _)| *id)), names, text_blobs(entries.values().map(|value| &**value))]
    });
}

fn add_types_and_groups<'a>(calls: &mut WriteStatement<'a>, commit: &'a Commit<'_>, version: u64) {
    let Commit { types, groups, .. } = commit;
    calls.add("put_types", types.len(), || {
        let states = types.iter().map(|(_, state)| state.as_ref());
        [
            number(version),
            texts(types.iter().map(|(name, _)| name.as_str())),
            flags(states.clone().map(|state| state.is_some_and(|state| state.counts != [0; 5]))),
            flags(states.clone().map(|state| state.is_some_and(|state| state.is_paused))),
            blobs(states.map(|state| state.map(pack))),
        ]
    });
    calls.add("put_groups", groups.len(), || {
        let states = groups.iter().map(|(_, group)| group.as_ref());
        [
            number(version),
            texts(groups.iter().map(|(id, _)| id.job_type.as_str())),
            texts(groups.iter().map(|(id, _)| id.key.as_str())),
            numbers(states.clone().map(|group| group?.turn_priority().map(|priority| priority as i64))),
            numbers(states.clone().map(|group| Some(group?.turn))),
            numbers(states.clone().map(|group| unless_zero(group?.due_at))),
            blobs(states.map(|group| group.map(pack))),
        ]
    });
}

fn add_schedules_and_workers<'a>(calls: &mut WriteStatement<'a>, commit: &'a Commit<'_>, now: u64) {
    let Commit { schedules, workers, .. } = commit;
    calls.add("put_schedules", schedules.len(), || {
        let firings = schedules.values().map(|schedule| Some(schedule.as_ref()?.last_firing?.to_json()));
        [
            texts(schedules.keys().copied()),
            numbers(schedules.values().map(|schedule| Some(schedule.as_ref()?.next_at))),
            owned_texts(firings),
            text_blobs(schedules.values().map(|schedule| Some(schedule.as_ref()?.definition.as_str()))),
        ]
    });
    calls.add("put_workers", workers.len(), || {
        [
            number(now),
            numbers(workers.keys().copied()),
            numbers(workers.values().map(|worker| worker.map(|(_, expires_at)| expires_at))),
            text_blobs(workers.values().map(|worker| worker.map(|(description, _)| description))),
        ]
    });
}

fn unless_zero(time: u64) -> Option<u64> {
    (time > 0).then_some(time)
}
