//! Tracks how far the inputs of a window or an interval join have come.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::stream::checkpoint::InputHistory;
use crate::stream::model::{Point, WriterSet, WriterUpdate};

/// How far ahead of the wall clock a time may be and still move a watermark, unless the user sets another bound.
pub(crate) const DEFAULT_MAX_AHEAD: Duration = Duration::from_secs(3600);

/// The indexes of inputs that advance a watermark together. Such a set is one *source* of the watermark.
pub(crate) type InputGroup = Vec<usize>;

/// The greatest key that a window's inputs have reached.
///
/// Among several inputs, the least advanced one counts, unless it is drained (has ended) or idle. An input may have
/// several *writers*, which are runs of other workflows, and the least advanced of those counts too.
#[derive(Serialize, Deserialize)]
pub struct Watermark {
    /// The watermark itself, which is `Point::MIN` before the first key.
    pub greatest: Point,
    /// How far each input has come. Version 1 saved `MAX` for one that was drained or did not lead here.
    by_input: Vec<Point>,
    /// For each input, the greatest key of each writer, and then the greatest of all. It is empty for most inputs.
    by_writer: Vec<Vec<Point>>,
    /// Whether there are several inputs or writers. If not, advancing is only a comparison.
    #[serde(skip)]
    pub has_several_sources: bool,
    #[serde(skip)]
    sources: Vec<InputGroup>,
    #[serde(skip)]
    statuses: Vec<InputStatus>,
    #[serde(skip)]
    writers: Vec<Option<Arc<WriterSet>>>,
    /// For each input that leads here, the index of its source.
    #[serde(skip)]
    source_of: Vec<Option<usize>>,
    /// What the last look at all inputs found, or `None` if the next key needs another look.
    #[serde(skip)]
    slowest: Option<SlowestSource>,
}

/// The awaited source that holds the watermark back. While this is known, a key costs the same for any number of
/// inputs.
#[derive(Clone, Copy)]
struct SlowestSource {
    source: usize,
    /// A key that every other awaited source has reached.
    others_reached: Point,
}

/// Whether the watermark waits for an input.
#[derive(Clone, Copy, PartialEq)]
enum InputStatus {
    Awaited,
    Idle,
    /// The input is drained, or does not lead here.
    Absent,
}

impl Watermark {
    pub fn new(sources: &[InputGroup]) -> Self {
        let inputs = sources.iter().flatten().max().map_or(0, |last| last + 1);
        let mut statuses = vec![InputStatus::Absent; inputs];
        let mut source_of = vec![None; inputs];
        for (index, source) in sources.iter().enumerate() {
            for &input in source {
                statuses[input] = InputStatus::Awaited;
                source_of[input] = Some(index);
            }
        }
        Self {
            greatest: Point::MIN,
            by_input: vec![Point::MIN; inputs],
            by_writer: vec![Vec::new(); inputs],
            has_several_sources: sources.len() > 1,
            sources: sources.into(),
            statuses,
            writers: vec![None; inputs],
            source_of,
            slowest: None,
        }
    }

    /// Takes over what was saved, if the window is not new. The inputs may have had other indexes then.
    pub fn restore(&mut self, saved: Option<Self>, inputs: &[InputHistory]) {
        for (input, history) in inputs.iter().enumerate().take(self.statuses.len()) {
            if self.statuses[input] == InputStatus::Absent {
                continue;
            }
            if history.is_drained {
                self.statuses[input] = InputStatus::Absent;
            }
            if let (Some(saved), Some(earlier)) = (&saved, history.earlier_index) {
                let key = saved.by_input.get(earlier).copied().filter(|&key| key != Point::MAX);
                self.by_input[input] = key.unwrap_or(Point::MIN);
                self.by_writer[input] = saved.by_writer.get(earlier).cloned().unwrap_or_default();
            }
        }
        self.greatest = saved.map_or(Point::MIN, |saved| saved.greatest);
        self.slowest = None;
    }

    /// Forgets each key beyond the horizon, so that the next segments set the watermark. Returns the greatest of them.
    pub fn forget_beyond(&mut self, horizon: Point) -> Option<Point> {
        self.slowest = None;
        let keys = self.by_input.iter_mut().chain(self.by_writer.iter_mut().flatten()).chain([&mut self.greatest]);
        keys.filter(|key| **key > horizon).map(|key| std::mem::replace(key, Point::MIN)).max()
    }

    /// Records a key from this input.
    #[inline(always)]
    pub fn advance(&mut self, input: usize, key: Point) {
        if self.has_several_sources {
            self.advance_among_several(input, key);
        } else {
            self.greatest = self.greatest.max(key);
        }
    }

    /// Returns the greatest key that an input has reached.
    pub fn reached(&self, input: usize) -> Point {
        if self.has_several_sources { self.by_input[input] } else { self.greatest }
    }

    /// Stops waiting for an input that has ended.
    pub fn drain(&mut self, input: usize) {
        if self.follows(input) {
            self.set_status(input, InputStatus::Absent);
        }
    }

    /// Whether the input leads here, and is not drained.
    pub fn follows(&self, input: usize) -> bool {
        self.statuses.get(input).is_some_and(|&status| status != InputStatus::Absent)
    }

    /// Applies a change in the writers of an input.
    pub fn update_writers(&mut self, input: usize, writers: &WriterUpdate) {
        match writers {
            WriterUpdate::Idle => self.set_status(input, InputStatus::Idle),
            WriterUpdate::Active => self.set_status(input, InputStatus::Awaited),
            WriterUpdate::Several(writers) => {
                let keys = &mut self.by_writer[input];
                let overall = keys.pop().unwrap_or(Point::MIN);
                keys.resize(writers.is_awaited.len(), Point::MIN);
                keys.push(overall);
                self.writers[input] = Some(writers.clone());
                self.has_several_sources = true;
                self.advance_among_several(input, Point::MIN);
            }
        }
    }

    fn set_status(&mut self, input: usize, status: InputStatus) {
        self.statuses[input] = status;
        self.slowest = None;
        if self.has_several_sources {
            self.recompute();
        }
    }

    /// Advances the input's current writer, then the input's group, and then the watermark.
    #[inline(never)]
    fn advance_among_several(&mut self, input: usize, mut key: Point) {
        if let Some(Some(writers)) = self.writers.get(input)
            && let Some(keys) = self.by_writer.get_mut(input)
            && let [keys @ .., overall] = &mut keys[..]
        {
            *overall = key.max(*overall);
            if let Some(writer) = writers.current {
                keys[writer] = key.max(keys[writer]);
            }
            let awaited = keys.iter().zip(&writers.is_awaited).filter(|(_, is_awaited)| **is_awaited);
            key = awaited.fold(*overall, |least, (&key, _)| least.min(key));
        }
        let Some(&Some(source)) = self.source_of.get(input) else { return };
        let mut has_advanced = false;
        for &input in &self.sources[source] {
            has_advanced |= key > self.by_input[input];
            self.by_input[input] = self.by_input[input].max(key);
        }
        match self.slowest {
            _ if !has_advanced => {}
            Some(slowest) if slowest.source != source => {}
            Some(slowest) if key <= slowest.others_reached => self.greatest = self.greatest.max(key),
            _ => self.recompute(),
        }
    }

    /// Raises the watermark to the least advanced input that is awaited. With no input to wait for, the most advanced
    /// one counts, so that the order in which the inputs fell idle does not matter.
    fn recompute(&mut self) {
        let awaited = || (0..self.statuses.len()).filter(|&input| self.statuses[input] == InputStatus::Awaited);
        let least = awaited().min_by_key(|&input| self.by_input[input]);
        let reached = least.map(|input| self.by_input[input]).or_else(|| self.by_input.iter().copied().max());
        self.slowest = least.and_then(|input| self.source_of[input]).map(|source| {
            let others = awaited().filter(|&input| self.source_of[input] != Some(source));
            SlowestSource {
                source,
                others_reached: others.map(|input| self.by_input[input]).min().unwrap_or(Point::MAX),
            }
        });
        self.greatest = self.greatest.max(reached.unwrap_or(Point::MIN));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stream::model::WindowKey;

    fn at(key: i64) -> Point {
        key.point().unwrap()
    }

    #[test]
    fn the_slowest_input_holds_the_watermark_until_it_is_idle() {
        let mut watermark = Watermark::new(&[vec![0], vec![1]]);
        watermark.advance(0, at(50));
        assert_eq!(watermark.greatest, Point::MIN);
        watermark.advance(1, at(20));
        assert_eq!(watermark.greatest, at(20));
        watermark.update_writers(1, &WriterUpdate::Idle);
        assert_eq!(watermark.greatest, at(50));
        watermark.update_writers(1, &WriterUpdate::Active);
        watermark.advance(0, at(70));
        assert_eq!(watermark.greatest, at(50), "it neither goes back nor passes the active input");
        watermark.drain(1);
        assert_eq!(watermark.greatest, at(70));
    }

    #[test]
    fn the_slowest_writer_holds_the_watermark() {
        let mut watermark = Watermark::new(&[vec![0]]);
        for (writer, key) in [(0, 90), (1, 30)] {
            let writers = WriterSet { current: Some(writer), is_awaited: vec![true, true] };
            watermark.update_writers(0, &WriterUpdate::Several(Arc::new(writers)));
            watermark.advance(0, at(key));
        }
        assert_eq!(watermark.greatest, at(30));
    }
}
