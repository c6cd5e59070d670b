//! The interface for calling a function on one segment after another, with as little as possible done for each.

use std::vec;

use futures_util::future::BoxFuture;

use super::AppliedBatch;
use super::detached::DetachedWork;
use super::timeout::{CallOutcome, CallTimeouts};
use crate::Context;
use crate::stream::model::{Item, SegmentOrigin};

/// Calls a function on the segments of a batch in turn.
pub(crate) trait CallsInTurn<I, O>: Send + Sync {
    /// Takes segments and puts their outputs in an empty batch, until there is none left or a call does not succeed.
    fn call_each<'a>(
        &'a self,
        segments: &'a mut vec::IntoIter<Item<I>>,
        outputs: &'a mut AppliedBatch<O>,
        context: &'a Context,
        timeouts: &'a dyn CallTimeouts,
    ) -> BoxFuture<'a, Option<FailedCall<I, O>>>;
}

/// The call that has ended [`CallsInTurn::call_each`], by failing or timing out.
pub(crate) struct FailedCall<I, O> {
    pub segment: Item<I>,
    pub outcome: CallOutcome<Vec<O>>,
    pub detached: Option<DetachedWork>,
}

impl<T> CallOutcome<T> {
    /// Returns what the call returned, or else the outcome of a call that returns any other type.
    #[inline]
    pub(super) fn into_result<U>(self) -> Result<T, CallOutcome<U>> {
        match self {
            Self::Returned(value) => Ok(value),
            Self::Failed(error) => Err(CallOutcome::Failed(error)),
            Self::TimedOut(after) => Err(CallOutcome::TimedOut(after)),
        }
    }
}

impl<O> AppliedBatch<O> {
    /// Returns an empty batch for the outputs of that many segments.
    pub fn for_segments(count: usize) -> Self {
        Self { items: Vec::with_capacity(count), sources: Some(Vec::with_capacity(count)), filtered: 0 }
    }

    /// Adds the outputs of the segment that has that index in its batch, and that origin.
    #[inline]
    pub(super) fn extend(&mut self, index: u32, origin: SegmentOrigin, values: impl IntoIterator<Item = O>) {
        let before = self.items.len();
        for value in values {
            self.items.push(Item { origin, value });
            if let Some(sources) = &mut self.sources {
                sources.push(index);
            }
        }
        self.filtered += usize::from(self.items.len() == before);
    }
}
