//! The watermark.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Point;
use crate::stream::item::Writers;

/// The inputs that advance a watermark together.
pub(in crate::stream) type Source = Vec<usize>;

/// The greatest key so far. Of several sources, the least advanced one that is not drained counts, and so does the least
/// advanced of an input's writers.
#[derive(Serialize, Deserialize)]
pub(super) struct Progress {
    pub greatest: Point,
    /// `MAX` for one that is drained or does not lead here.
    by_input: Vec<Point>,
    /// By input. It is empty for most, and otherwise has the greatest of all as its last.
    by_writer: Vec<Vec<Point>>,
    #[serde(skip)]
    pub has_several: bool,
    #[serde(skip)]
    sources: Vec<Source>,
    #[serde(skip)]
    writers: Vec<Option<Arc<Writers>>>,
}

impl Progress {
    pub fn new(sources: &[Source]) -> Self {
        let inputs = sources.iter().flatten().max().map_or(0, |last| last + 1);
        let (mut by_input, by_writer, writers) =
            (vec![Point::MAX; inputs], vec![Vec::new(); inputs], vec![None; inputs]);
        sources.iter().flatten().for_each(|&input| by_input[input] = Point::MIN);
        Self {
            greatest: Point::MIN,
            by_input,
            by_writer,
            has_several: sources.len() > 1,
            sources: sources.into(),
            writers,
        }
    }

    pub fn restore(&mut self, saved: Self) {
        self.greatest = saved.greatest;
        self.by_input.iter_mut().zip(saved.by_input).for_each(|(own, saved)| *own = saved);
        self.by_writer.iter_mut().zip(saved.by_writer).for_each(|(own, saved)| *own = saved);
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
        if self.has_several {
            self.by_input[input] = Point::MAX;
            self.take_least();
        }
    }

    pub fn heed(&mut self, input: usize, writers: Arc<Writers>) {
        let keys = &mut self.by_writer[input];
        let of_all = keys.pop().unwrap_or(Point::MIN);
        keys.resize(writers.is_awaited.len(), Point::MIN);
        keys.push(of_all);
        (self.writers[input], self.has_several) = (Some(writers), true);
        self.advance_among_several(input, Point::MIN);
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

    fn take_least(&mut self) {
        let least = self.by_input.iter().copied().min().filter(|&least| least < Point::MAX);
        self.greatest = self.greatest.max(least.unwrap_or(Point::MIN));
    }
}
