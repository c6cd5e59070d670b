//! Reuses frames. Each thread keeps its own, so runs on different threads share nothing.

use std::any::Any;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;
use std::time::SystemTime;

use super::frame::Frame;
use super::layout::Layout;
use crate::core::signature::shape::One;

/// How many empty frames a thread keeps, for all pipelines together. Runs that end in bursts, as those of a batch do,
/// need more than a few.
const POOL_CAPACITY: usize = 256;

thread_local! {
    static POOL: RefCell<VecDeque<Arc<Frame>>> = const { RefCell::new(VecDeque::new()) };
}

/// A counted reference to a frame. Dropping the last reference empties the frame and returns it to this thread's pool.
#[derive(Clone)]
pub(crate) struct SharedFrame(Option<Arc<Frame>>);

impl SharedFrame {
    /// Takes an empty frame from the pool, or makes one, and puts the input in it.
    #[inline]
    pub fn start<I: Any + Send + Sync>(layout: &Arc<Layout>, input: I) -> Self {
        let mut shared = take_pooled(layout).unwrap_or_else(|| Arc::new(Frame::new(layout.clone())));
        let frame = Arc::get_mut(&mut shared).expect("a spare frame has one owner");
        frame.started_at = SystemTime::now();
        frame.input.put::<One<I>>(input);
        Self(Some(shared))
    }

    /// Empties the frame for another run of its pipeline, and puts that run's input in it. The start time stays as it
    /// is. If the frame is shared, the input is given back.
    #[cfg(feature = "stream")]
    #[inline]
    pub fn restart<I: Any + Send + Sync>(&mut self, input: I) -> Result<(), I> {
        let Some(frame) = self.get_mut() else { return Err(input) };
        frame.clear();
        frame.input.put::<One<I>>(input);
        Ok(())
    }

    /// Returns the frame for changing, if this is the only reference to it.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut Frame> {
        // Reading the count is cheaper than the check in `Arc::get_mut`.
        if self.is_shared() { None } else { Arc::get_mut(self.0.as_mut()?) }
    }

    /// Returns whether there is another reference to the frame.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.0.as_ref().is_some_and(|frame| Arc::strong_count(frame) > 1)
    }
}

/// Takes the most recently pooled frame with that layout out of this thread's pool.
fn take_pooled(layout: &Arc<Layout>) -> Option<Arc<Frame>> {
    let frame = POOL.try_with(|pool| {
        let mut pool = pool.borrow_mut();
        let index = pool.iter().rposition(|frame| Arc::ptr_eq(&frame.layout, layout))?;
        pool.swap_remove_back(index)
    });
    frame.ok()?
}

impl Deref for SharedFrame {
    type Target = Frame;

    #[inline]
    fn deref(&self) -> &Frame {
        self.0.as_ref().expect("the frame is taken only on drop")
    }
}

impl Drop for SharedFrame {
    fn drop(&mut self) {
        let Some(frame) = self.get_mut() else { return };
        frame.clear();
        // The evicted frame is dropped only after the borrow has ended, as it may own the user's uid generator.
        let _oldest = POOL.try_with(|pool| {
            let mut pool = pool.borrow_mut();
            pool.push_back(self.0.take()?);
            (pool.len() > POOL_CAPACITY).then(|| pool.pop_front())
        });
    }
}
