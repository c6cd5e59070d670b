//! Feeds a two-sided join from a task's inbox, and turns its results into messages of bounded size.

use std::iter::Zip;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, vec};

use futures_util::future::BoxFuture;
use serde::Serialize;

use super::clock::SideInputs;
use super::output::{JoinOutput, RefusedSegment, as_json};
use crate::Error;
use crate::records::Value;
use crate::stream::checkpoint::{CheckpointReader, CheckpointWriter};
use crate::stream::model::{Item, Point, Segment, WriterUpdate};
use crate::stream::observe::{Counts, Monitor};
use crate::stream::operators::edge::{EdgeMessage, JoinSide, Mark};
use crate::stream::operators::inbox::{Inbox, MergeSetup};

/// The join pauses once it has this many new results and rejections, so that a key with many pairs cannot fill the
/// memory.
const MESSAGE_SEGMENTS: usize = 1000;

/// A segment of either side of a join.
#[derive(Clone, Serialize)]
pub enum Sided<A, B> {
    First(A),
    Second(B),
}

/// Returns why a key does not belong in the run's partition, if it does not.
type MisplacementFn = Box<dyn Fn(&Value) -> Option<String> + Send>;
/// Takes a join's frontier, and the time that each of its inputs has reached before that position.
type ReportFn = Box<dyn Fn(u64, Vec<(usize, Point)>) + Send>;

/// What a two-sided join is told of its run.
pub struct JoinSetup {
    /// The name of the join's task.
    pub task: String,
    pub monitor: Monitor,
    /// How the join's inbox merges its edges. [`Stage::new`] takes this.
    pub merge: Option<MergeSetup>,
    /// The inputs that lead to each side.
    pub sides: [SideInputs; 2],
    /// The check of each key, if the workflow has several hashed partitions.
    pub misplacement: Option<MisplacementFn>,
    /// Tells the inputs how far they have come, if they take turns by their times.
    pub report: Option<ReportFn>,
}

impl JoinSetup {
    /// Returns why a segment with this key does not belong in the run's partition, if it does not.
    pub(super) fn misplacement_of(&self, key: &impl Serialize) -> Option<String> {
        self.misplacement.as_ref().and_then(|misplacement| misplacement(&as_json(key)))
    }
}

/// The state machine of a two-sided join. The methods with a default are for a join that has a watermark.
pub(super) trait TwoSidedJoin<A, B, O>: Send + 'static {
    /// Takes a segment. [`Self::step`] then has to be called until it returns false.
    fn take(&mut self, segment: Sided<A, B>, output: &mut JoinOutput<O>);
    /// Does one piece of the work that the last segment or mark has caused. Returns false if there was none left.
    fn step(&mut self, _output: &mut JoinOutput<O>) -> bool {
        false
    }
    /// Reads the wall clock, before the segments of a message are taken.
    fn read_clock(&mut self) {}
    fn update_writers(&mut self, _input: usize, _update: &WriterUpdate) {}
    fn drain(&mut self, _input: usize) {}
    /// Tells the inputs how far they have come, once the join has taken all segments before the frontier.
    fn report(&self, _frontier: u64) {}
    /// Sets the counts of what the join holds.
    fn count_held(&self, counts: &mut Counts);
    fn save(&mut self, saving: &mut CheckpointWriter) -> Result<(), Error>;
    fn restore(&mut self, restored: &mut CheckpointReader) -> Result<(), Error>;
}

/// A running two-sided join, with the types of its sides and its key erased, which takes the place of its task's inbox.
pub trait JoinStage<O>: Send {
    /// Waits for the next results or mark. Returns `None` if an earlier task has failed. The wait is cancel safe.
    fn next(&mut self) -> BoxFuture<'_, Option<EdgeMessage<O>>>;
    fn has_refused(&self) -> bool;
    /// Takes the segments that the join has rejected before this position.
    fn take_refused(&mut self, end: u64) -> Vec<RefusedSegment>;
    /// Adds the events since the last call to `counts`, and sets what the join holds.
    fn count(&mut self, counts: &mut Counts);
    fn save(&mut self, saving: &mut CheckpointWriter) -> Result<(), Error>;
    fn restore(&mut self, restored: &mut CheckpointReader) -> Result<(), Error>;
}

/// Starts a two-sided join, given the inbox of its task. A join whose sides have other types has an inbox of its own.
pub type StartJoinStage<O> = Box<dyn FnOnce(Inbox<O>, JoinSetup) -> Box<dyn JoinStage<O>> + Send>;

/// The typed form of a [`JoinStage`]. Its inbox has segments of the type `T`.
pub(super) struct Stage<T, A, B, O, J> {
    inbox: Inbox<T>,
    /// Converts a segment to the type of its side.
    split: fn(T, JoinSide) -> Sided<A, B>,
    join: J,
    output: JoinOutput<O>,
    /// The segments of the current message that the join has not taken.
    untaken: Zip<vec::IntoIter<Item<T>>, vec::IntoIter<JoinSide>>,
    /// What is passed on once the join has dealt with the current message.
    ending: Option<MessageEnding>,
}

enum MessageEnding {
    Frontier(u64),
    Mark(Mark),
}

impl<T, A, B, O, J: TwoSidedJoin<A, B, O>> Stage<T, A, B, O, J> {
    /// Creates the stage, with the state machine that `start` makes.
    pub fn new(
        mut inbox: Inbox<T>,
        split: fn(T, JoinSide) -> Sided<A, B>,
        mut setup: JoinSetup,
        start: impl FnOnce(JoinSetup) -> J,
    ) -> Self {
        if let Some(merge) = setup.merge.take() {
            inbox.merge_edges(merge);
        }
        let join = start(setup);
        let untaken = Vec::new().into_iter().zip(Vec::new());
        Self { inbox, split, join, output: JoinOutput::new(), untaken, ending: None }
    }

    /// Makes a message the current one. Returns it instead if it means nothing to the join.
    fn accept(&mut self, message: EdgeMessage<T>) -> Option<Mark> {
        let mark = match message {
            EdgeMessage::Segments(items, frontier) => {
                self.inbox.queued.fetch_sub(items.len() as u64, Relaxed);
                self.output.counts.received += items.len() as u64;
                let sides = self.inbox.take_sides(items.len());
                self.untaken = items.into_iter().zip(sides);
                self.ending = Some(MessageEnding::Frontier(frontier));
                self.join.read_clock();
                return None;
            }
            EdgeMessage::Mark(mark) => mark,
        };
        match &mark {
            Mark::Drained(origin) => {
                self.output.origin = *origin;
                self.join.drain(origin.input());
            }
            Mark::Writers(origin, update) => {
                self.output.origin = *origin;
                self.join.update_writers(origin.input(), update);
            }
            Mark::Flush | Mark::Barrier(_) => return Some(mark),
        }
        self.ending = Some(MessageEnding::Mark(mark));
        None
    }

    /// Works on the current message until there is one to pass on. Returns `None` if there is no current message.
    fn work(&mut self) -> Option<EdgeMessage<O>> {
        let ending = self.ending.take()?;
        let refused_before = self.output.refused.len();
        let produced = |output: &JoinOutput<O>| output.items.len() + output.refused.len() - refused_before;
        // A join steps only after a segment or a mark, since its results need an origin.
        let mut may_step = self.output.origin != Default::default();
        while produced(&self.output) < MESSAGE_SEGMENTS {
            if may_step && self.join.step(&mut self.output) {
                continue;
            }
            let Some((Item { origin, value }, side)) = self.untaken.next() else { break };
            self.output.origin = origin;
            self.join.take((self.split)(value, side), &mut self.output);
            may_step = true;
        }

        let produced = produced(&self.output);
        let items = mem::take(&mut self.output.items);
        Some(match ending {
            MessageEnding::Frontier(frontier) if produced < MESSAGE_SEGMENTS => {
                self.join.report(frontier);
                EdgeMessage::Segments(items, frontier)
            }
            MessageEnding::Mark(mark) if produced == 0 => EdgeMessage::Mark(mark),
            MessageEnding::Frontier(_) => {
                self.ending = Some(ending);
                EdgeMessage::Segments(items, self.output.origin.position())
            }
            MessageEnding::Mark(_) => {
                self.ending = Some(ending);
                EdgeMessage::Segments(items, 0)
            }
        })
    }
}

impl<T: Segment, A, B, O: Segment, J: TwoSidedJoin<A, B, O>> JoinStage<O> for Stage<T, A, B, O, J> {
    fn next(&mut self) -> BoxFuture<'_, Option<EdgeMessage<O>>> {
        Box::pin(async {
            loop {
                if let Some(message) = self.work() {
                    return Some(message);
                }
                let message = self.inbox.next().await?;
                if let Some(mark) = self.accept(message) {
                    return Some(EdgeMessage::Mark(mark));
                }
            }
        })
    }

    fn has_refused(&self) -> bool {
        !self.output.refused.is_empty()
    }

    fn take_refused(&mut self, end: u64) -> Vec<RefusedSegment> {
        let refused = &mut self.output.refused;
        let count = refused.iter().take_while(|refused| refused.origin.position() < end).count();
        refused.drain(..count).collect()
    }

    fn count(&mut self, counts: &mut Counts) {
        counts.add(&mem::take(&mut self.output.counts));
        self.join.count_held(counts);
    }

    fn save(&mut self, saving: &mut CheckpointWriter) -> Result<(), Error> {
        self.join.save(saving)
    }

    fn restore(&mut self, restored: &mut CheckpointReader) -> Result<(), Error> {
        self.join.restore(restored)?;
        self.join.report(0);
        Ok(())
    }
}
