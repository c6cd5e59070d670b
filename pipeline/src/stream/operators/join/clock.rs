//! The event time of an interval join: how far its inputs have come, and which segments are late or too far ahead.

use serde::{Deserialize, Serialize};

use super::definition::JoinSpan;
use super::stage::JoinSetup;
use crate::Error;
use crate::records::{Time, format_duration};
use crate::stream::checkpoint::{CheckpointReader, CheckpointWriter, InputHistory};
use crate::stream::model::{Distance, Point, WriterUpdate};
use crate::stream::observe::{Counts, Monitor};
use crate::stream::operators::edge::JoinSide;
use crate::stream::operators::part_names::JOIN_CLOCK_PART;
use crate::stream::operators::watermark::{InputGroup, Watermark};

/// The inputs that lead to one side of a join, or to a task's windows.
#[derive(Default)]
pub struct SideInputs {
    /// The sets of inputs that advance a watermark together.
    pub sources: Vec<InputGroup>,
    /// The inputs whose segments arrive in the order in which they were read, in ascending order. The others arrive
    /// through a window or an interval join.
    pub direct: Vec<usize>,
}

/// One watermark for both sides of a join.
///
/// The watermark has two *channels* for each input, one for each side, and waits for every channel that is in use. An
/// input that reaches both sides directly has one order, and so uses only its first channel.
pub(super) struct JoinClock {
    watermark: Watermark,
    /// For each side and each input, the channel that the input's segments advance.
    channels: [Vec<Option<Channel>>; 2],
    span: JoinSpan,
    /// The segments before this time were late in an earlier run, whose delay may have been shorter.
    late_before: Point,
    /// The greatest time that may move the watermark.
    horizon: Point,
    /// How many times have been beyond the horizon in this run.
    total_ahead: u64,
    /// The furthest that a late segment has been behind the watermark.
    disorder: Option<Point>,
    has_ended: bool,
    task: String,
    monitor: Monitor,
}

#[derive(Clone, Copy)]
struct Channel {
    index: usize,
    is_direct: bool,
}

/// What a checkpoint holds of a [`JoinClock`].
#[derive(Serialize, Deserialize)]
struct SavedClock<W> {
    watermark: W,
    late_before: Point,
}

impl JoinClock {
    pub fn new(span: JoinSpan, setup: &JoinSetup) -> Self {
        let all_inputs = setup.sides.iter().flat_map(|side| side.sources.iter().flatten());
        let inputs = all_inputs.max().map_or(0, |last| last + 1);
        let mut channels = [vec![None; inputs], vec![None; inputs]];
        let mut sources = Vec::new();
        for (side, SideInputs { sources: own_sources, direct }) in setup.sides.iter().enumerate() {
            for source in own_sources {
                let mut indexes = Vec::new();
                for &input in source {
                    let is_shared = setup.sides.iter().all(|side| side.direct.contains(&input));
                    let index = if is_shared { 2 * input } else { 2 * input + side };
                    channels[side][input] = Some(Channel { index, is_direct: direct.contains(&input) });
                    indexes.push(index);
                }
                if !sources.contains(&indexes) {
                    sources.push(indexes);
                }
            }
        }
        Self {
            watermark: Watermark::new(&sources),
            channels,
            span,
            late_before: Point::MIN,
            horizon: Point::MAX,
            total_ahead: 0,
            disorder: None,
            has_ended: false,
            task: setup.task.clone(),
            monitor: setup.monitor.clone(),
        }
    }

    /// Returns the time that all inputs have reached, which is `Point::MIN` before each has had a segment.
    pub fn now(&self) -> Point {
        self.watermark.greatest
    }

    /// Whether all inputs are drained, so that no segment can come any more.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Returns the greatest time of an input's segments on one side.
    pub fn reached(&self, side: JoinSide, input: usize) -> Point {
        self.channel(side, input).map_or(Point::MIN, |channel| self.watermark.reached(channel.index))
    }

    /// Returns each input with the time that it has reached on all the sides that it leads to.
    pub fn reached_by_input(&self) -> Vec<(usize, Point)> {
        let reached = |input| self.channels_of(input).map(|channel| self.watermark.reached(channel.index)).min();
        (0..self.channels[0].len()).filter_map(|input| Some((input, reached(input)?))).collect()
    }

    fn channel(&self, side: JoinSide, input: usize) -> Option<Channel> {
        *self.channels[side as usize].get(input)?
    }

    fn channels_of(&self, input: usize) -> impl Iterator<Item = Channel> + use<> {
        [self.channel(JoinSide::First, input), self.channel(JoinSide::Second, input)].into_iter().flatten()
    }

    /// Reads the wall clock, to set the greatest time that may move the watermark.
    pub fn move_horizon(&mut self) {
        if let Some(bound) = self.span.effective_max_ahead() {
            self.horizon = Point::of_time(Time::now()) + Distance::from(bound).length();
        }
    }

    /// Records the time of a segment. Returns the reason to reject the segment if it is late.
    pub fn advance(&mut self, side: JoinSide, input: usize, time: Point, counts: &mut Counts) -> Result<(), String> {
        if time > self.horizon {
            counts.ahead += 1;
            self.report_ahead(time);
        } else if let Some(channel) = self.channel(side, input) {
            self.watermark.advance(channel.index, time);
        }
        if time + self.span.delay_length() >= self.now() && time >= self.late_before {
            return Ok(());
        }
        counts.late += 1;
        let behind = self.now() - time;
        self.disorder = self.disorder.max(Some(behind));
        Err(format!(
            "it is late, so its partners may have been freed; a `delay` of {} on the join would have covered it",
            self.span.longer_side().with_length(behind)
        ))
    }

    /// Warns of the first time that is too far ahead, and again at the tenth, the hundredth and so on.
    fn report_ahead(&mut self, time: Point) {
        let before = self.total_ahead;
        self.total_ahead += 1;
        if self.total_ahead.checked_ilog10() > before.checked_ilog10() {
            self.monitor.alert(format!(
                "task `{}`: {} segment(s) entered the join without moving its watermark. The last has the time {}; if \
                 such times are right, raise the join's `max-ahead`",
                self.task,
                self.total_ahead,
                self.describe_ahead(time)
            ));
        }
    }

    fn describe_ahead(&self, time: Point) -> String {
        let bound = format_duration(self.span.effective_max_ahead().unwrap_or_default());
        format!("{}, which is over {bound} ahead of the clock", time.time())
    }

    pub fn update_writers(&mut self, input: usize, update: &WriterUpdate) {
        for channel in self.channels_of(input) {
            // The order of an input's writers says nothing of what a window or a join makes of their segments.
            let applies = channel.is_direct || !matches!(update, WriterUpdate::Several(_));
            if applies && self.watermark.follows(channel.index) {
                self.watermark.update_writers(channel.index, update);
            }
        }
    }

    pub fn drain(&mut self, input: usize) {
        for channel in self.channels_of(input) {
            self.watermark.drain(channel.index);
        }
        self.has_ended = !(0..2 * self.channels[0].len()).any(|channel| self.watermark.follows(channel));
    }

    /// Returns the delay with which no segment of this run would have been late, if any was.
    pub fn covering_delay(&self) -> Option<Distance> {
        self.disorder.map(|disorder| self.span.longer_side().with_length(disorder))
    }

    pub fn save(&self, saving: &mut CheckpointWriter) -> Result<(), Error> {
        let mut late_before = self.late_before;
        if self.now() != Point::MIN {
            late_before = late_before.max(self.now() - self.span.delay_length());
        }
        saving.value(JOIN_CLOCK_PART, &SavedClock { watermark: &self.watermark, late_before })
    }

    pub fn restore(&mut self, restored: &mut CheckpointReader) -> Result<(), Error> {
        let saved: Option<SavedClock<Watermark>> = restored.value(JOIN_CLOCK_PART)?;
        let mut channels = Vec::new();
        for &InputHistory { earlier_index, is_drained } in &restored.inputs {
            for side in 0..2 {
                channels.push(InputHistory { earlier_index: earlier_index.map(|input| 2 * input + side), is_drained });
            }
        }
        self.late_before = saved.as_ref().map_or(Point::MIN, |saved| saved.late_before);
        self.watermark.restore(saved.map(|saved| saved.watermark), &channels);

        self.move_horizon();
        if let Some(time) = self.watermark.forget_beyond(self.horizon) {
            let Self { task, monitor, .. } = &*self;
            let time = self.describe_ahead(time);
            monitor.alert(format!("task `{task}`: the saved watermark of its join was at {time}, so it starts again"));
        }
        if self.now() == Point::MIN {
            self.late_before = Point::MIN;
        }
        Ok(())
    }
}
