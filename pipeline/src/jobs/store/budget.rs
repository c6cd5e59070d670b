//! The bounds on the size of one request or reply.

use crate::jobs::model::limits;

/// The most entries that one read of the event log returns.
pub(super) const ENTRIES_PER_READ: usize = 64;
/// The most types, schedules, workers or entries that one read returns.
pub(super) const NAMES_PER_READ: usize = 500;

/// Keeps a request or a reply within [`limits::TRANSFER_BYTES`]. `layout.lua` has the same rule.
#[derive(Default)]
pub(crate) struct ByteBudget {
    used: usize,
}

impl ByteBudget {
    /// Returns whether an item of that size fits. The first item always does.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.used == 0 || self.used + bytes <= limits::TRANSFER_BYTES
    }

    /// Counts an item of that size if it fits, and says whether it did.
    pub fn take(&mut self, bytes: usize) -> bool {
        let fits = self.has_room_for(bytes);
        if fits {
            self.used += bytes;
        }
        fits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_item_always_fits_and_later_ones_up_to_the_limit() {
        assert!(ByteBudget::default().take(limits::TRANSFER_BYTES + 1));

        let mut budget = ByteBudget::default();
        assert!(budget.take(limits::TRANSFER_BYTES - 10));
        assert!(!budget.take(11));
        assert!(budget.take(10));
        assert!(!budget.take(1));
    }
}
