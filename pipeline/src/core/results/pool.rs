//! Reuses frames. Each thread keeps its own few, so runs on different threads share nothing.

use std::any::Any;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;
use std::time::SystemTime;

use super::{Frame, Layout};
use crate::core::component::shape::One;

const SPARES_PER_THREAD: usize = 32;

thread_local! {
    static SPARES: RefCell<VecDeque<Arc<Frame>>> = const { RefCell::new(VecDeque::new()) };
}

/// A counted reference to a frame. The last one empties it and puts it by.
#[derive(Clone)]
pub(crate) struct SharedFrame(Option<Arc<Frame>>);

impl SharedFrame {
    pub fn start<I: Any + Send + Sync>(layout: &Arc<Layout>, input: I) -> Self {
        let frame = Self::empty(layout);
        let _ = frame.input.fill::<One<I>>(input);
        frame
    }

    fn empty(layout: &Arc<Layout>) -> Self {
        let spare = SPARES.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            let index = spares.iter().rposition(|frame| Arc::ptr_eq(&frame.layout, layout))?;
            spares.swap_remove_back(index)
        });
        let mut frame = spare.ok().flatten().unwrap_or_else(|| Arc::new(Frame::new(layout.clone())));
        Arc::get_mut(&mut frame).expect("a spare frame has one owner").started_at = SystemTime::now();
        Self(Some(frame))
    }

    /// The frame to change, if nobody else holds it.
    pub fn get_mut(&mut self) -> Option<&mut Frame> {
        Arc::get_mut(self.0.as_mut()?)
    }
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
        // What is pushed out is dropped after the borrow has ended, as it may own the user's uid generator.
        let _oldest = SPARES.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            spares.extend(self.0.take());
            (spares.len() > SPARES_PER_THREAD).then(|| spares.pop_front())
        });
    }
}
