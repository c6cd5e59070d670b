//! Holds messages back until older ones have had time to arrive.

use std::collections::{BTreeMap, VecDeque};

use crate::query::Message;
use crate::records::Time;

/// A queue from which messages leave in time order, and those of one time in the order of their arrival. The input's
/// rate and the delay bound its size.
#[derive(Default)]
pub(super) struct ReorderBuffer {
    /// The messages that came in order, as most do.
    in_order: VecDeque<(SortKey, Message)>,
    out_of_order: BTreeMap<SortKey, Message>,
    arrivals: u64,
}

/// A message's time, and its position among the arrivals.
type SortKey = (Time, u64);

impl ReorderBuffer {
    pub fn push(&mut self, time: Time, message: Message) {
        self.arrivals += 1;
        let key = (time, self.arrivals);
        if self.in_order.back().is_none_or(|(last, _)| *last < key) {
            self.in_order.push_back((key, message));
        } else {
            self.out_of_order.insert(key, message);
        }
    }

    /// Returns the time of the message that leaves next.
    pub fn first_time(&self) -> Option<Time> {
        self.first().map(|(time, _)| time)
    }

    pub fn pop(&mut self) -> Option<Message> {
        let first = self.first()?;
        match self.in_order.front() {
            Some((key, _)) if *key == first => self.in_order.pop_front().map(|(_, message)| message),
            _ => self.out_of_order.remove(&first),
        }
    }

    fn first(&self) -> Option<SortKey> {
        let in_order = self.in_order.front().map(|(key, _)| key);
        match (in_order, self.out_of_order.first_key_value()) {
            (Some(first), Some((other, _))) => Some(*first.min(other)),
            (Some(only), None) | (None, Some((only, _))) => Some(*only),
            (None, None) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_leave_by_time_and_then_by_arrival() {
        let mut buffer = ReorderBuffer::default();
        for (millis, name) in [(5, "c"), (9, "e"), (1, "a"), (5, "d"), (1, "b")] {
            buffer.push(Time::from_millis(millis), Message::new(name));
        }
        assert_eq!(buffer.first_time(), Some(Time::from_millis(1)));
        let names: String =
            std::iter::from_fn(|| buffer.pop()).map(|message| message.value.text().into_owned()).collect();
        assert_eq!(names, "abcde");
    }
}
