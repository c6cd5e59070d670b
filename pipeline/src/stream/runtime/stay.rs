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
const TURN: Duration = Duration::from_millis(1);

#[derive(Default)]
struct Alarm {
    has_rung: AtomicBool,
    /// Empty while the future is polled.
    sleeper: AtomicWaker,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.has_rung.store(true, SeqCst);
        self.sleeper.wake();
    }
}

/// Polls a future again at once if it has woken itself. The runtime would wake another thread to take it over, for each
/// batch, and that thread's caches are cold.
pub async fn staying<F: Future>(future: F) -> F::Output {
    let (mut future, alarm) = (pin!(future), Arc::<Alarm>::default());
    let waker = Waker::from(alarm.clone());
    poll_fn(|outer| {
        let began = Instant::now();
        alarm.sleeper.take();
        loop {
            alarm.has_rung.store(false, SeqCst);
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Poll::Ready(output);
            }
            if !alarm.has_rung.load(SeqCst) || began.elapsed() > TURN {
                break;
            }
        }
        alarm.sleeper.register(outer.waker());
        if alarm.has_rung.load(SeqCst) {
            outer.waker().wake_by_ref();
        }
        Poll::Pending
    })
    .await
}
