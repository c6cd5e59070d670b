//! Applies a write: it feeds the state machine, and stores what that has decided.
//!
//! A write first reads without the store's lock, and its one writing statement succeeds only if no other write has come
//! in between. No lock is then held while the server waits for this process. After a conflict, the process takes the
//! lock before it reads, for as long as conflicts are likely.

use std::mem;
use std::time::{Duration, Instant};

use futures_util::future::{OptionFuture, join, try_join};
use tokio::task::yield_now;
use tokio_postgres::error::SqlState;

use super::inbox::InboxCursor;
use super::load::{self, Opening};
use super::read_ahead::{ReadAhead, repeated_claim};
use super::schema::begin_with_lock;
use super::statement::Statement;
use super::{Shared, commit};
use crate::jobs::store::change::{Change, Guard, JobInsert, RequestId, Transition};
use crate::jobs::store::event::LogEntry;
use crate::jobs::store::machine::{self, Commit, Head, Reads};
use crate::jobs::store::reply::ChangeReply;
use crate::store::StoreError;
use crate::store::postgres::{Connection, Pool, RequestError};

/// For how long after a conflict a process takes the lock first.
const CONTENTION_SPAN: Duration = Duration::from_millis(250);
/// A process reads ahead if its last write was this recent, and no other process has written since.
const BUSY_SPAN: Duration = Duration::from_millis(10);
/// How often a process deletes the receipts of senders that are long gone.
const CLEANING_INTERVAL: Duration = Duration::from_secs(3600);

/// What the writes of one process share. They take turns with it.
#[derive(Default)]
pub(super) struct WriterState {
    inbox: InboxCursor,
    last_conflict: Option<Instant>,
    /// The version of the head that this process wrote last, and when.
    last_write: Option<(u64, Instant)>,
    read_ahead: Option<ReadAhead>,
    cleaned_at: Option<Instant>,
}

/// One write, through all its transactions.
struct Write<'a> {
    shared: &'a Shared,
    request: Option<RequestId>,
    changes: &'a [Change],
    /// Whether the write must see every job that was saved before it, and the inbox has not been looked at yet.
    has_to_see_inbox: bool,
    /// Whether the next transaction must take the lock before it reads.
    needs_lock: bool,
}

/// How one transaction has ended.
enum Progress {
    Replied(Vec<ChangeReply>),
    /// The changes are not applied yet, so another transaction must follow.
    Again,
}

impl Shared {
    /// Applies the changes, and returns their replies.
    pub(super) async fn write(&self, request: RequestId, changes: &[Change]) -> Result<Vec<ChangeReply>, StoreError> {
        if matches!(changes, [Change::Sweep { .. }]) {
            self.delete_old_receipts().await?;
        }
        let mut replies = Write::new(self, Some(request), changes).run().await?;
        // The definitions are read after the commit, since sending them to a stalled process would keep the lock.
        load::fill_definitions(&self.pool, &mut replies).await?;
        Ok(replies)
    }

    /// Admits all jobs that have been committed so far.
    pub(super) async fn admit(&self) -> Result<(), StoreError> {
        Write::new(self, None, &[]).run().await.map(drop)
    }

    async fn delete_old_receipts(&self) -> Result<(), StoreError> {
        let mut state = self.writer.lock().await;
        if state.cleaned_at.is_none_or(|time| time.elapsed() > CLEANING_INTERVAL) {
            let sql = "DELETE FROM {schema}.receipts WHERE written_at < now() - interval '7 days'";
            Statement::new(&self.pool, sql, []).run_alone().await?;
            state.cleaned_at = Some(Instant::now());
        }
        Ok(())
    }
}

impl<'a> Write<'a> {
    fn new(shared: &'a Shared, request: Option<RequestId>, changes: &'a [Change]) -> Self {
        Self { shared, request, changes, has_to_see_inbox: true, needs_lock: false }
    }

    async fn run(mut self) -> Result<Vec<ChangeReply>, StoreError> {
        loop {
            let mut state = self.shared.writer.lock().await;
            let connection = self.shared.pool.get().await?;
            // A poll seldom finds anything to write, so it takes the lock only after a conflict of its own.
            let is_contended = state.last_conflict.is_some_and(|time| time.elapsed() < CONTENTION_SPAN);
            self.needs_lock |= is_contended && !self.is_poll();
            let has_lock = self.needs_lock;
            match self.transact(&connection, &mut state).await {
                Ok(progress) => {
                    connection.release();
                    if let Progress::Replied(replies) = progress {
                        return Ok(replies);
                    }
                }
                // A transaction of the user's has committed one of the idempotency keys since they were read.
                Err(RequestError { code: Some(SqlState::UNIQUE_VIOLATION), .. }) if !has_lock => self.needs_lock = true,
                Err(failed) => {
                    state.inbox = InboxCursor::default();
                    return Err(explain(
                        &self.shared.pool,
                        self.changes.iter().filter_map(Change::inserted_job),
                        failed,
                    ));
                }
            }
        }
    }

    /// Runs one transaction. Unless it fails, it leaves none open.
    async fn transact(
        &mut self,
        connection: &Connection<'_>,
        state: &mut WriterState,
    ) -> Result<Progress, RequestError> {
        let pool = &self.shared.pool;
        let has_lock = self.needs_lock;
        let mut opening = self.open(connection, state).await?;
        if let Some(replies) = self.earlier_replies(&mut opening)? {
            end_transaction(connection, has_lock).await?;
            return Ok(Progress::Replied(replies));
        }

        self.has_to_see_inbox &= !opening.has_seen_inbox;
        let has_backlog = state.inbox.has_backlog();
        let is_put_off = (self.has_to_see_inbox || has_backlog) && !self.is_routine();
        let (changes, request) = if is_put_off { (&[][..], None) } else { (self.changes, self.request) };
        let mut is_one_snapshot = true;
        let mut commit = loop {
            match machine::apply(&opening.snapshot, changes) {
                Ok(commit) => break commit,
                Err(reads) => load::load(pool, connection, &mut opening.snapshot, *reads).await?,
            }
            is_one_snapshot = false;
        };
        if has_backlog {
            note_backlog(&mut commit.replies);
        }

        if let Some(head) = &commit.head {
            if !self.store(connection, state, &opening, request, &commit, head).await? {
                state.last_conflict = Some(Instant::now());
                self.needs_lock = true;
                return Ok(Progress::Again);
            }
            let events = mem::take(&mut commit.events);
            self.shared.events.publish(LogEntry { last: head.last_event, at: opening.snapshot.now, events });
        } else if has_lock || is_one_snapshot || self.is_poll() {
            end_transaction(connection, has_lock).await?;
            self.shared.events.note_last(opening.snapshot.head.last_event);
        } else {
            // The replies rest on several reads, and no write has shown that nothing changed between those.
            self.needs_lock = true;
            return Ok(Progress::Again);
        }
        state.inbox.advance();
        for job in commit.claimed_jobs_without_definitions() {
            job.definition = opening.definitions.remove(&job.id).unwrap_or_default();
        }
        Ok(if is_put_off { Progress::Again } else { Progress::Replied(commit.replies) })
    }

    /// Stores a commit and ends the transaction. Returns `false` if another write has come first.
    async fn store(
        &self,
        connection: &Connection<'_>,
        state: &mut WriterState,
        opening: &Opening,
        request: Option<RequestId>,
        commit: &Commit<'_>,
        head: &Head,
    ) -> Result<bool, RequestError> {
        let pool = &self.shared.pool;
        let statement = commit::statement(pool, opening, request, commit, head);
        // The commit is sent right behind the statement. After an error, the server takes it as a rollback.
        let writing = join(statement.run(connection), end_transaction(connection, self.needs_lock));

        let is_busy =
            state.last_write.is_some_and(|(version, at)| version == opening.version && at.elapsed() < BUSY_SPAN);
        let reading = repeated_claim(self.changes, &commit.replies).filter(|_| is_busy).map(|claim| async {
            // The yield lets the connection's task send the statement first.
            yield_now().await;
            ReadAhead::of(pool, opening.version + 1, opening.snapshot.after(commit, head), claim).await
        });
        let ((rows, ended), read_ahead) = join(writing, OptionFuture::from(reading)).await;
        let is_stored = !rows?.is_empty();
        ended?;
        if is_stored {
            state.last_write = Some((opening.version + 1, Instant::now()));
            // If reading ahead has failed, the next write reads for itself.
            state.read_ahead = read_ahead.and_then(Result::ok);
        }
        Ok(is_stored)
    }

    /// Takes the lock if that is needed, and makes the first reads.
    async fn open(&self, connection: &Connection<'_>, state: &mut WriterState) -> Result<Opening, RequestError> {
        let pool = &self.shared.pool;
        let begin = async {
            if self.needs_lock { connection.execute(&begin_with_lock(&pool.address.schema)).await } else { Ok(()) }
        };
        let sender = self.request.map(|request| request.sender);
        let (reads, read_ahead) = (Reads::named_by(self.changes), state.read_ahead.take());
        let read = async { Ok(load::open(pool, connection, sender, &mut state.inbox, reads, read_ahead).await?) };
        let ((), mut opening) = try_join(begin, read).await?;
        opening.snapshot.now = self.shared.manual_time().unwrap_or(opening.snapshot.now);
        Ok(opening)
    }

    /// Returns the replies that the request has had, if it has been applied before.
    fn earlier_replies(&self, opening: &mut Opening) -> Result<Option<Vec<ChangeReply>>, StoreError> {
        match (&mut opening.receipt, self.request) {
            (Some((number, replies)), Some(request)) if *number == request.number => Ok(replies.take()),
            (Some((number, _)), Some(request)) if *number > request.number => Err(StoreError::Failed {
                store: self.shared.pool.address.name(),
                reason: "this request was overtaken".into(),
            }),
            _ => Ok(None),
        }
    }

    /// Returns whether the write only looks for work. It will be repeated soon, so it may miss some.
    fn is_poll(&self) -> bool {
        self.changes.iter().all(|change| matches!(change, Change::Claim { .. } | Change::Sweep { .. }))
    }

    /// Returns whether the write is a worker's or a sweep, which concern no job that is still in the inbox.
    fn is_routine(&self) -> bool {
        let is_routine = |change: &Change| match change {
            Change::Transition(Transition { guard, .. }) => matches!(guard, Guard::Token(_)),
            Change::Progress { token, .. } | Change::Log { token, .. } => token.is_some(),
            Change::Save(_) | Change::FireSchedule { .. } | Change::Prioritize { .. } | Change::Remove { .. } => false,
            _ => true,
        };
        !self.changes.is_empty() && self.changes.iter().all(is_routine)
    }
}

async fn end_transaction(connection: &Connection<'_>, is_open: bool) -> Result<(), RequestError> {
    if is_open { connection.execute("COMMIT").await } else { Ok(()) }
}

/// Makes claims and sweeps come back at once, since each admits a part of the inbox.
fn note_backlog(replies: &mut [ChangeReply]) {
    for reply in replies {
        match reply {
            ChangeReply::Swept { now, next_due, .. } => *next_due = Some(*now),
            ChangeReply::Claimed { may_have_more, .. } => *may_have_more = true,
            _ => {}
        }
    }
}

/// Returns the error for a failed write that adds these jobs, which may have met another transaction's idempotency key.
pub(super) fn explain<'a>(
    pool: &Pool,
    mut jobs: impl Iterator<Item = &'a JobInsert>,
    failed: RequestError,
) -> StoreError {
    let is_about_key = matches!(failed.code, Some(SqlState::LOCK_NOT_AVAILABLE | SqlState::UNIQUE_VIOLATION));
    if is_about_key && jobs.any(|job| job.key.is_some()) {
        StoreError::KeyLocked { store: pool.address.name() }
    } else {
        failed.error
    }
}
