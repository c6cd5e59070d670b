//! How many runs or calls there were, and how long they took.

use std::collections::VecDeque;
use std::time::Duration;

use crate::admin::limits::DURATIONS;
use crate::{Completion, Status};

pub(in crate::admin) const STATUSES: [Status; 4] = [Status::Done, Status::Recovered, Status::Failed, Status::Cancelled];

#[derive(Clone, Default)]
pub(in crate::admin) struct Tally {
    /// In the order of [`STATUSES`].
    pub ended: [u64; 4],
    pub time: Duration,
    pub retries: u64,
    pub last_error: Option<String>,
    /// Each with whether it had an error.
    latest: VecDeque<(Duration, bool)>,
}

impl Tally {
    pub fn add(&mut self, completion: &Completion<'_>, error: Option<&String>) {
        self.ended[STATUSES.iter().position(|&status| status == completion.status).unwrap_or(0)] += 1;
        self.time += completion.elapsed;
        if self.latest.len() == DURATIONS {
            self.latest.pop_front();
        }
        self.latest.push_back((completion.elapsed, error.is_some()));
        self.last_error = error.cloned().or(self.last_error.take());
    }

    /// Each share, with the duration within which it ended. There are none before the first has.
    pub fn percentiles(&self) -> impl Iterator<Item = (f64, Duration)> {
        let mut sorted = Vec::from_iter(self.latest.iter().map(|&(duration, _)| duration));
        sorted.sort_unstable();
        let rank = |share: f64, len: usize| ((share * len as f64).ceil() as usize).saturating_sub(1);
        [0.5, 0.95, 0.99].into_iter().filter_map(move |share| Some((share, *sorted.get(rank(share, sorted.len()))?)))
    }

    /// Among the last hundred.
    pub fn error_share(&self) -> f64 {
        let errors = self.latest.iter().rev().take(100).filter(|(_, had_error)| *had_error).count();
        errors as f64 / self.latest.len().clamp(1, 100) as f64
    }
}
