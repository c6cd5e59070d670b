//! Keeps a busy workflow on its thread.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures_util::task::AtomicWaker;

/// After this long, other tasks get the thread.
const TIME_SLICE: Duration = Duration::from_millis(1);

/// A waker that records a wake-up, and passes it to the runtime only while the future is not being polled.
#[derive(Default)]
struct RecordingWaker {
    was_woken: AtomicBool,
    /// The runtime's waker. It is empty while the future is polled.
    outer: AtomicWaker,
}

impl Wake for RecordingWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.was_woken.store(true, SeqCst);
        self.outer.wake();
    }
}

/// Awaits a future, and polls it again at once if it has woken itself. The runtime would otherwise wake another thread
/// to take it over, for each batch, and that thread's caches are cold.
pub async fn repoll<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    let recorder = Arc::new(RecordingWaker::default());
    let waker = Waker::from(recorder.clone());
    poll_fn(|outer| {
        let began = Instant::now();
        recorder.outer.take();
        loop {
            recorder.was_woken.store(false, SeqCst);
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Poll::Ready(output);
            }
            if !recorder.was_woken.load(SeqCst) || began.elapsed() > TIME_SLICE {
                break;
            }
        }
        recorder.outer.register(outer.waker());
        if recorder.was_woken.load(SeqCst) {
            outer.waker().wake_by_ref();
        }
        Poll::Pending
    })
    .await
}
