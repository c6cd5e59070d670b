//! Limits how long a future may take, without the cost of a timer for a future that never waits.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tokio::task::{Unconstrained, unconstrained};
use tokio::time::{Instant, Sleep, sleep_until};

pin_project! {
    /// A deadline whose tokio timer is made only once something has to wait.
    pub(crate) struct Timer {
        deadline: Option<Instant>,
        // The timer is unconstrained, so that it fires even if the limited future uses up the task's budget each time.
        #[pin]
        sleep: Option<Unconstrained<Sleep>>,
    }
}

impl Timer {
    /// Makes a timer that expires at `deadline`, or never.
    #[inline]
    pub fn new(deadline: Option<Instant>) -> Self {
        Self { deadline, sleep: None }
    }

    /// Awaits the future, or gives `None` if it is still waiting when the deadline passes.
    #[inline]
    pub fn limit<F: Future + Unpin>(
        mut self: Pin<&mut Self>,
        mut future: F,
    ) -> impl Future<Output = Option<F::Output>> {
        poll_fn(move |context| match Pin::new(&mut future).poll(context) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending => self.as_mut().poll_expired(context).map(|()| None),
        })
    }

    fn poll_expired(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        if let Some(deadline) = this.deadline.take() {
            this.sleep.set(Some(unconstrained(sleep_until(deadline))));
        }
        this.sleep.as_pin_mut().map_or(Poll::Pending, |sleep| sleep.poll(context))
    }
}

/// The clock of a series of calls. The reading that ends one call also starts the next.
#[derive(Default)]
pub(crate) struct CallClock {
    /// The time after which no call starts.
    pub deadline: Option<Instant>,
    reading: Option<Instant>,
}

impl CallClock {
    pub fn until(deadline: Option<Instant>) -> Self {
        Self { deadline, reading: None }
    }

    /// Returns the time, and reads the clock only if user code has run since the last reading.
    #[inline]
    pub fn now(&mut self) -> Instant {
        *self.reading.get_or_insert_with(Instant::now)
    }

    /// Notes that user code has run, or the run has waited.
    #[inline]
    pub fn expire(&mut self) {
        self.reading = None;
    }

    /// Returns whether the deadline has passed. Sync steps never yield to the timer, so the run asks this between calls.
    #[inline]
    pub fn is_overdue(&mut self) -> bool {
        self.deadline.is_some_and(|deadline| self.now() >= deadline)
    }
}
