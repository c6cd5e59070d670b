//! Messages that wait for older ones.

use std::collections::{BTreeMap, VecDeque};

use super::Message;
use crate::records::Time;

/// They leave in time order, and those of one time as they came. The input's rate and the delay bound it.
#[derive(Default)]
pub(super) struct Held {
    /// Those that came in order, as most do.
    in_order: VecDeque<(Rank, Message)>,
    others: BTreeMap<Rank, Message>,
    arrivals: u64,
}

type Rank = (Time, u64);

impl Held {
    pub fn push(&mut self, time: Time, message: Message) {
        self.arrivals += 1;
        let rank = (time, self.arrivals);
        if self.in_order.back().is_none_or(|(last, _)| *last < rank) {
            self.in_order.push_back((rank, message));
        } else {
            self.others.insert(rank, message);
        }
    }

    pub fn first_time(&self) -> Option<Time> {
        self.first().map(|(time, _)| time)
    }

    pub fn pop(&mut self) -> Option<Message> {
        let first = self.first()?;
        match self.in_order.front() {
            Some((rank, _)) if *rank == first => self.in_order.pop_front().map(|(_, message)| message),
            _ => self.others.remove(&first),
        }
    }

    fn first(&self) -> Option<Rank> {
        let in_order = self.in_order.front().map(|(rank, _)| rank);
        in_order.into_iter().chain(self.others.first_key_value().map(|(rank, _)| rank)).min().copied()
    }
}
