//! Which input segments are pending, and so how many more may be read.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::Notify;

use crate::core::lock;
use crate::stream::connectors::Callback;
use crate::stream::model::Origin;

pub struct AckTracker {
    books: Mutex<Books>,
    changed: Notify,
}

struct Books {
    inputs: Vec<Account>,
    tasks: Vec<Standing>,
    /// Every task is done with the positions before this.
    done: u64,
    /// The size of the largest chunk that has gone all the way.
    proven: usize,
    is_closed: bool,
}

pub struct Account {
    pub max_pending: usize,
    pub chunk: usize,
    /// Whether it never has to wait for its data, and so can take turns with others of its kind.
    pub is_stored: bool,
    pub is_drained: bool,
    pub read: u64,
    /// How much it had read when it last stalled.
    pub stalled_at: Option<u64>,
    pub pending: VecDeque<Chunk>,
}

/// Segments that were read together.
pub struct Chunk {
    pub start: u64,
    pub len: usize,
    /// How many of its input's segments came before it.
    pub before: u64,
    /// Empty if they have none.
    pub lines: Vec<u64>,
    pub on_acknowledged: Vec<Callback>,
}

#[derive(Clone, Copy)]
struct Standing {
    done: u64,
    /// Where its last batch ended. A stretch without any says that chunks of that length are safe.
    worked_to: u64,
    /// The size of chunk that suited that batch.
    wish: usize,
    is_working: bool,
}

/// What an input may do.
pub enum Room {
    For(usize),
    /// All that it may have pending waits in batches that cannot fill.
    Stalled,
}

/// How one batch went.
pub struct Effort {
    pub positions: u64,
    pub segments: usize,
    pub peers: usize,
    pub time: Duration,
}

/// Stored inputs take turns of this many segments, so that their order does not depend on timing.
const TURN: u64 = 1024;
/// Chunks are sized to take a task about this long. Checkpoints, timers and a stop wait for those in flight.
const CHUNK_TIME: Duration = Duration::from_millis(20);

impl AckTracker {
    pub fn new(inputs: Vec<Account>, tasks: usize, most_peers: usize) -> Self {
        let tasks = vec![Standing { done: 0, worked_to: 0, wish: usize::MAX, is_working: false }; tasks];
        Self {
            books: Books { inputs, tasks, done: 0, proven: most_peers, is_closed: false }.into(),
            changed: Notify::new(),
        }
    }

    async fn until<T>(&self, mut found: impl FnMut(&mut Books) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = found(&mut lock(&self.books)) {
                return found;
            }
            changed.await;
        }
    }

    pub async fn room(&self, input: usize) -> Room {
        self.until(|books| books.room(input)).await
    }

    pub fn enter(&self, input: usize, chunk: Chunk, is_drained: bool) {
        let account = &mut lock(&self.books).inputs[input];
        (account.read, account.is_drained) = (account.read + chunk.len as u64, is_drained);
        account.pending.push_back(chunk);
        self.changed.notify_waiters();
    }

    pub fn begin_batch(&self, task: usize) {
        lock(&self.books).tasks[task].is_working = true;
    }

    /// A task has written all that came of the positions before the frontier.
    pub fn advance(&self, task: usize, frontier: u64, effort: Option<Effort>) {
        let mut books = lock(&self.books);
        let own = &mut books.tasks[task];
        (own.worked_to, own.wish) = effort.map_or((own.worked_to, own.wish), |effort| (frontier, effort.wish()));
        (own.done, own.is_working) = (frontier, false);
        books.done = books.tasks.iter().map(|task| task.done).min().unwrap_or(0);
        self.changed.notify_waiters();
    }

    /// Every task is done with the positions before this.
    pub fn done(&self) -> u64 {
        lock(&self.books).done
    }

    /// Waits until the input's oldest chunk is done, and gives its segments' numbers. `None` if it will have no more.
    pub async fn next_done(&self, input: usize) -> Option<std::ops::Range<u64>> {
        let done = self.until(|Books { inputs, done, .. }| match inputs[input].pending.front() {
            None => inputs[input].is_drained.then_some(None),
            Some(&Chunk { start, len, before, .. }) => {
                (len == 0 || start + len as u64 <= *done).then_some(Some(before + 1..before + 1 + len as u64))
            }
        });
        done.await
    }

    /// Nothing more will be read.
    pub fn close(&self) {
        let books = &mut *lock(&self.books);
        books.inputs.iter_mut().for_each(|account| account.is_drained = true);
        books.is_closed = true;
        self.changed.notify_waiters();
    }

    /// That is after the last checkpoint.
    pub async fn until_closed(&self) {
        self.until(|books| books.is_closed.then_some(())).await;
    }

    /// Takes that chunk off the books.
    pub fn release(&self, input: usize) -> Option<Chunk> {
        let mut books = lock(&self.books);
        let chunk = books.inputs[input].pending.pop_front()?;
        books.proven = books.proven.max(chunk.len);
        self.changed.notify_waiters();
        Some(chunk)
    }

    /// A pending segment's number in its input, from 1, and its line.
    pub fn locate(&self, origin: Origin) -> Option<(u64, Option<u64>)> {
        let books = lock(&self.books);
        let pending = &books.inputs.get(origin.input())?.pending;
        let chunk =
            pending.get(pending.partition_point(|chunk| chunk.start + chunk.len as u64 <= origin.position()))?;
        let index = origin.position().checked_sub(chunk.start)?;
        Some((chunk.before + index + 1, chunk.lines.get(index as usize).copied()))
    }
}

impl Books {
    fn room(&mut self, input: usize) -> Option<Room> {
        let own = &self.inputs[input];
        let settled = |oldest: &Chunk| oldest.before + self.done.saturating_sub(oldest.start).min(oldest.len as u64);
        let pending = own.pending.front().map_or(0, |oldest| own.read - settled(oldest)) as usize;
        if pending >= own.max_pending {
            let read = Some(own.read);
            let is_stalled = own.stalled_at != read && !self.tasks.iter().any(|task| task.is_working);
            return is_stalled.then(|| self.inputs[input].stalled_at = read).map(|()| Room::Stalled);
        }
        // Each waiting input asks after each change, so it looks first at the one that most likely goes before it.
        let others = (0..input).rev().chain((input + 1..self.inputs.len()).rev());
        let mut rivals = others
            .filter(|&other| own.is_stored && self.inputs[other].is_stored && !self.inputs[other].is_drained)
            .peekable();
        let turn = if rivals.peek().is_some() { (TURN - own.read % TURN) as usize } else { usize::MAX };
        if rivals.any(|other| (self.inputs[other].read / TURN, other) < (own.read / TURN, input)) {
            return None;
        }
        let wishes = self.tasks.iter().map(|task| task.wish.max((task.done - task.worked_to) as usize));
        let pace = wishes.fold(self.proven.saturating_mul(2), usize::min);
        Some(Room::For((own.max_pending - pending).min(own.chunk).min(pace).min(turn)))
    }
}

impl Effort {
    /// As if it had taken no longer than a chunk should.
    pub fn at_least_as_much(self) -> Self {
        Self { time: self.time.min(CHUNK_TIME), ..self }
    }

    fn wish(self) -> usize {
        let in_time = CHUNK_TIME.div_duration_f64(self.time.max(Duration::from_micros(1)));
        // Enough that no peer is idle for long at the end of a batch.
        let for_peers = if self.peers > 1 { (4 * self.peers) as f64 / self.segments as f64 } else { 0.0 };
        (self.positions.max(1) as f64 * in_time.max(for_peers)).ceil() as usize
    }
}
