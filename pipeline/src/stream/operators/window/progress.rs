//! The watermark.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::stream::checkpoint::InputHistory;
use crate::stream::model::{Point, WriterSet, WriterUpdate};

/// The inputs that advance a watermark together.
pub(crate) type Source = Vec<usize>;

/// The greatest key so far. Of several sources, the least advanced one that is neither drained nor idle counts, and so
/// does the least advanced of an input's writers.
#[derive(Serialize, Deserialize)]
pub(super) struct Progress {
    pub greatest: Point,
    /// How far each input has come. Version 1 saved `MAX` for one that was drained or did not lead here.
    by_input: Vec<Point>,
    /// By input. It is empty for most, and otherwise has the greatest of all as its last.
    by_writer: Vec<Vec<Point>>,
    #[serde(skip)]
    pub has_several: bool,
    #[serde(skip)]
    sources: Vec<Source>,
    #[serde(skip)]
    statuses: Vec<Status>,
    #[serde(skip)]
    writers: Vec<Option<Arc<WriterSet>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Awaited,
    Idle,
    /// The input is drained, or does not lead here.
    Absent,
}

impl Progress {
    pub fn new(sources: &[Source]) -> Self {
        let inputs = sources.iter().flatten().max().map_or(0, |last| last + 1);
        let mut statuses = vec![Status::Absent; inputs];
        sources.iter().flatten().for_each(|&input| statuses[input] = Status::Awaited);
        Self {
            greatest: Point::MIN,
            by_input: vec![Point::MIN; inputs],
            by_writer: vec![Vec::new(); inputs],
            has_several: sources.len() > 1,
            sources: sources.into(),
            statuses,
            writers: vec![None; inputs],
        }
    }

    /// Takes over what was saved, if the window is not new. The inputs may have had other indexes then.
    pub fn restore(&mut self, saved: Option<Self>, inputs: &[InputHistory]) {
        for (input, history) in inputs.iter().enumerate().take(self.statuses.len()) {
            if self.statuses[input] == Status::Absent {
                continue;
            }
            if history.is_drained {
                self.statuses[input] = Status::Absent;
            }
            if let (Some(saved), Some(earlier)) = (&saved, history.earlier_index) {
                let key = saved.by_input.get(earlier).copied().filter(|&key| key != Point::MAX);
                self.by_input[input] = key.unwrap_or(Point::MIN);
                self.by_writer[input] = saved.by_writer.get(earlier).cloned().unwrap_or_default();
            }
        }
        self.greatest = saved.map_or(Point::MIN, |saved| saved.greatest);
    }

    /// Forgets each key beyond the horizon, so that the next segments set the watermark. Returns the greatest of them.
    pub fn forget_beyond(&mut self, horizon: Point) -> Option<Point> {
        let keys = self.by_input.iter_mut().chain(self.by_writer.iter_mut().flatten()).chain([&mut self.greatest]);
        keys.filter(|key| **key > horizon).map(|key| std::mem::replace(key, Point::MIN)).max()
    }

    #[inline(always)]
    pub fn advance(&mut self, input: usize, key: Point) {
        if self.has_several {
            self.advance_among_several(input, key);
        } else {
            self.greatest = self.greatest.max(key);
        }
    }

    pub fn drain(&mut self, input: usize) {
        self.set_status(input, Status::Absent);
    }

    /// Whether the input leads here, and is not drained.
    pub fn follows(&self, input: usize) -> bool {
        self.statuses.get(input).is_some_and(|&status| status != Status::Absent)
    }

    pub fn heed(&mut self, input: usize, writers: &WriterUpdate) {
        match writers {
            WriterUpdate::Idle => self.set_status(input, Status::Idle),
            WriterUpdate::Active => self.set_status(input, Status::Awaited),
            WriterUpdate::Several(writers) => {
                let keys = &mut self.by_writer[input];
                let of_all = keys.pop().unwrap_or(Point::MIN);
                keys.resize(writers.is_awaited.len(), Point::MIN);
                keys.push(of_all);
                (self.writers[input], self.has_several) = (Some(writers.clone()), true);
                self.advance_among_several(input, Point::MIN);
            }
        }
    }

    fn set_status(&mut self, input: usize, status: Status) {
        self.statuses[input] = status;
        if self.has_several {
            self.take_least();
        }
    }

    #[inline(never)]
    fn advance_among_several(&mut self, input: usize, mut key: Point) {
        if let (Some(Some(writers)), Some([keys @ .., of_all])) =
            (self.writers.get(input), self.by_writer.get_mut(input).map(|keys| &mut keys[..]))
        {
            *of_all = key.max(*of_all);
            writers.current.into_iter().for_each(|writer| keys[writer] = key.max(keys[writer]));
            let awaited = keys.iter().zip(&writers.is_awaited).filter(|(_, is_awaited)| **is_awaited);
            key = awaited.fold(*of_all, |least, (&key, _)| least.min(key));
        }
        let mut has_advanced = false;
        for &input in self.sources.iter().find(|source| source.contains(&input)).into_iter().flatten() {
            has_advanced |= key > self.by_input[input];
            self.by_input[input] = self.by_input[input].max(key);
        }
        if has_advanced {
            self.take_least();
        }
    }

    /// With no input to wait for, the most advanced one counts. So the order in which they fell idle does not matter.
    fn take_least(&mut self) {
        let awaited = self.by_input.iter().zip(&self.statuses).filter(|(_, status)| **status == Status::Awaited);
        let reached = awaited.map(|(key, _)| key).min().or_else(|| self.by_input.iter().max());
        self.greatest = self.greatest.max(reached.copied().unwrap_or(Point::MIN));
    }
}
