//! Applies a write: it feeds the state machine, and stores what that has decided.
//!
//! A write first reads without the store's lock, and its one writing statement succeeds only if no other write has come
//! in between. No lock is then held while the server waits for this process. After a conflict, the process takes the
//! lock before it reads, for as long as conflicts are likely.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::future::{OptionFuture, join, try_join};
use tokio::task::yield_now;
use tokio_postgres::error::SqlState;

use super::checkpoints::KnownJobs;
use super::inbox::InboxCursor;
use super::load::{self, FirstReads};
use super::schema::begin_with_lock;
use super::{Shared, commit};
use crate::jobs::store::change::{Change, Guard, JobInsert, RequestId, Transition};
use crate::jobs::store::event::LogEntry;
use crate::jobs::store::machine::{self, Commit, Head, ReadAhead, Reads, repeated_claim};
use crate::jobs::store::reply::ChangeReply;
use crate::store::StoreError;
use crate::store::postgres::{Connection, Pool, RequestError};

/// For how long after a conflict a process takes the lock first.
const CONTENTION_SPAN: Duration = Duration::from_millis(250);
/// A process reads ahead if its last write was this recent, and no other process has written since.
const BUSY_SPAN: Duration = Duration::from_millis(10);

/// What the writes of one process share. They take turns with it.
#[derive(Default)]
pub(super) struct WriterState {
    pub inbox: InboxCursor,
    last_conflict: Option<Instant>,
    /// The version of the head that this process wrote last, and when.
    last_write: Option<(u64, Instant)>,
    read_ahead: Option<ReadAhead>,
    pub known_jobs: KnownJobs,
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
enum TransactionEnd {
    Replied(Vec<ChangeReply>),
    /// The changes are not applied yet, so another transaction must follow.
    Again,
}

impl Shared {
    /// Applies the changes, and returns their replies.
    pub(super) async fn write(&self, request: RequestId, changes: &[Change]) -> Result<Vec<ChangeReply>, StoreError> {
        let mut replies = Write::new(self, Some(request), changes).run().await?;
        // The definitions are read after the commit, since sending them to a stalled process would keep the lock.
        load::fill_definitions(&self.pool, &mut replies).await?;
        Ok(replies)
    }

    /// Admits all jobs that have been committed so far.
    pub(super) async fn admit(&self) -> Result<(), StoreError> {
        Write::new(self, None, &[]).run().await.map(drop)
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
                Ok(end) => {
                    connection.release();
                    if let TransactionEnd::Replied(replies) = end {
                        return Ok(replies);
                    }
                }
                // A transaction of the user's has committed one of the idempotency keys since they were read.
                Err(RequestError { code: Some(SqlState::UNIQUE_VIOLATION), .. }) if !has_lock => self.needs_lock = true,
                // This is how a conflict shows if the server's default isolation level is stricter than usual.
                Err(RequestError { code: Some(SqlState::T_R_SERIALIZATION_FAILURE), .. }) if !has_lock => {
                    connection.release();
                    state.last_conflict = Some(Instant::now());
                    self.needs_lock = true;
                }
                Err(failed) => {
                    self.shared.housekeeping.has_seen_failure.store(true, Relaxed);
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
    ) -> Result<TransactionEnd, RequestError> {
        let pool = &self.shared.pool;
        let has_lock = self.needs_lock;
        if !has_lock && let Some(replies) = state.known_jobs.try_write(pool, connection, self.changes).await? {
            return Ok(TransactionEnd::Replied(replies));
        }
        let mut first_reads = self.open(connection, state).await?;
        if let Some(replies) = self.earlier_replies(&mut first_reads)? {
            end_transaction(connection, has_lock).await?;
            return Ok(TransactionEnd::Replied(replies));
        }

        self.has_to_see_inbox &= !first_reads.has_seen_inbox;
        let has_backlog = state.inbox.has_backlog();
        let is_put_off = (self.has_to_see_inbox || has_backlog) && !self.is_routine();
        let (changes, request) = if is_put_off { (&[][..], None) } else { (self.changes, self.request) };
        let mut is_one_snapshot = true;
        let mut commit = loop {
            match machine::apply(&first_reads.snapshot, changes) {
                Ok(commit) => break commit,
                Err(reads) => load::load(pool, connection, &mut first_reads.snapshot, *reads).await?,
            }
            is_one_snapshot = false;
        };
        if has_backlog {
            note_backlog(&mut commit.replies);
        }

        if let Some(head) = &commit.head {
            // An active job's definition never changes, so another connection can read it during the wait for the disk.
            let storing = self.store(connection, state, &first_reads, request, &commit, head);
            let unread = first_reads.definitions.lacking_for(&commit);
            let (is_stored, read) = join(storing, load::read_definitions(pool, unread)).await;
            // If that read has failed, it is made again after the write.
            first_reads.definitions.extend(read.unwrap_or_default());
            if !is_stored? {
                state.last_conflict = Some(Instant::now());
                self.needs_lock = true;
                return Ok(TransactionEnd::Again);
            }
            let events = mem::take(&mut commit.events);
            self.shared.events.publish(LogEntry { last: head.last_event, at: first_reads.snapshot.now, events });
        } else if has_lock || is_one_snapshot || self.is_poll() {
            end_transaction(connection, has_lock).await?;
            self.shared.events.note_last(first_reads.snapshot.head.last_event);
        } else {
            // The replies rest on several reads, and no write has shown that nothing changed between those.
            self.needs_lock = true;
            return Ok(TransactionEnd::Again);
        }
        state.inbox.advance();
        first_reads.definitions.fill(&mut commit);
        Ok(if is_put_off { TransactionEnd::Again } else { TransactionEnd::Replied(commit.replies) })
    }

    /// Stores a commit and ends the transaction. Returns `false` if another write has come first.
    async fn store(
        &self,
        connection: &Connection<'_>,
        state: &mut WriterState,
        first_reads: &FirstReads,
        request: Option<RequestId>,
        commit: &Commit<'_>,
        head: &Head,
    ) -> Result<bool, RequestError> {
        let pool = &self.shared.pool;
        let statement = commit::statement(pool, first_reads, request, commit, head);
        // The commit is sent right behind the statement. After an error, the server takes it as a rollback.
        let writing = join(statement.run(connection), end_transaction(connection, self.needs_lock));

        let is_busy =
            state.last_write.is_some_and(|(version, at)| version == first_reads.version && at.elapsed() < BUSY_SPAN);
        let reading = repeated_claim(self.changes, &commit.replies).filter(|_| is_busy).map(|claim| async {
            // The yield lets the connection's task send the statement first.
            yield_now().await;
            load::read_ahead(pool, first_reads.version + 1, first_reads.snapshot.after(commit, head), claim).await
        });
        let ((rows, ended), read_ahead) = join(writing, OptionFuture::from(reading)).await;
        let is_stored = !rows?.is_empty();
        ended?;
        if is_stored {
            state.known_jobs.note_commit(first_reads, commit, head);
            state.last_write = Some((first_reads.version + 1, Instant::now()));
            // If reading ahead has failed, the next write reads for itself.
            state.read_ahead = read_ahead.and_then(Result::ok);
        }
        Ok(is_stored)
    }

    /// Takes the lock if that is needed, and makes the first reads.
    async fn open(&self, connection: &Connection<'_>, state: &mut WriterState) -> Result<FirstReads, RequestError> {
        let pool = &self.shared.pool;
        let begin = async {
            if self.needs_lock { connection.execute(&begin_with_lock(&pool.address.schema)).await } else { Ok(()) }
        };
        let sender = self.request.map(|request| request.sender);
        let (reads, read_ahead) = (Reads::named_by(self.changes), state.read_ahead.take());
        let read = async { Ok(load::open(pool, connection, sender, &mut state.inbox, reads, read_ahead).await?) };
        let ((), mut first_reads) = try_join(begin, read).await?;
        first_reads.snapshot.now = self.shared.manual_time().unwrap_or(first_reads.snapshot.now);
        Ok(first_reads)
    }

    /// Returns the replies that the request has had, if it has been applied before.
    fn earlier_replies(&self, first_reads: &mut FirstReads) -> Result<Option<Vec<ChangeReply>>, StoreError> {
        match (&mut first_reads.receipt, self.request) {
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
            Change::Save(_) | Change::FireSchedule { .. } => false,
            Change::Signal { .. } | Change::Prioritize { .. } | Change::Remove { .. } => false,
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
