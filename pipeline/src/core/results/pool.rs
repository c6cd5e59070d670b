//! Reuses frames. Each thread keeps its own few, so runs on different threads share nothing.

use std::any::Any;
use std::cell::RefCell;
use std::ops::Deref;
use std::sync::Arc;
use std::time::SystemTime;

use super::{Frame, Layout};
use crate::core::component::shape::One;

const SPARES_PER_THREAD: usize = 32;

thread_local! {
    static SPARES: RefCell<Vec<Arc<Frame>>> = const { RefCell::new(Vec::new()) };
}

/// A counted reference to a frame. The last one empties it and puts it by.
#[derive(Clone)]
pub(crate) struct SharedFrame(Option<Arc<Frame>>);

impl SharedFrame {
    #[inline]
    pub fn start<I: Any + Send + Sync>(layout: &Arc<Layout>, input: I) -> Self {
        let mut shared = spare(layout).unwrap_or_else(|| Arc::new(Frame::new(layout.clone())));
        let frame = Arc::get_mut(&mut shared).expect("a spare frame has one owner");
        frame.started_at = SystemTime::now();
        frame.input.put::<One<I>>(input);
        Self(Some(shared))
    }

    /// The frame to change, if nobody else holds it.
    pub fn get_mut(&mut self) -> Option<&mut Frame> {
        Arc::get_mut(self.0.as_mut()?)
    }
}

fn spare(layout: &Arc<Layout>) -> Option<Arc<Frame>> {
    let spare = SPARES.try_with(|spares| {
        let mut spares = spares.borrow_mut();
        let index = spares.iter().rposition(|frame| Arc::ptr_eq(&frame.layout, layout))?;
        Some(spares.swap_remove(index))
    });
    spare.ok()?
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
            spares.push(self.0.take()?);
            (spares.len() > SPARES_PER_THREAD).then(|| spares.remove(0))
        });
    }
}
