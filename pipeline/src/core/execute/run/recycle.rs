//! Boxed futures whose boxes are used again, so that a warm run allocates nothing for them.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::thread::LocalKey;

use pin_project_lite::pin_project;

use super::Run;

/// How many empty boxes a thread keeps in one pool.
const POOL_CAPACITY: usize = 256;

/// A thread's empty boxes for the futures of one async function, which takes a run and an `A`, and returns a `T`.
pub(crate) type FuturePool<A, T> = RefCell<Vec<Pin<Box<dyn FutureSlot<A, T>>>>>;

/// A place for one future at a time, with the future's type erased.
pub(crate) trait FutureSlot<A, T>: Send {
    /// Fills the slot with the future for `run`. The future is built in place, so the run is passed by reference.
    fn start(self: Pin<&mut Self>, run: &Run, argument: A);
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T>;
}

pin_project! {
    /// The slot for the futures `F` that `function` makes.
    struct TypedSlot<M, F> {
        function: M,
        #[pin]
        future: Option<F>,
    }
}

impl<A, M: Fn(&Run, A) -> F + Send, F: Future + Send> FutureSlot<A, F::Output> for TypedSlot<M, F> {
    fn start(self: Pin<&mut Self>, run: &Run, argument: A) {
        let mut this = self.project();
        this.future.set(Some((this.function)(run, argument)));
    }

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        self.project().future.as_pin_mut().expect("the slot has been started").poll(context)
    }
}

/// A future on the heap, whose box returns to its pool when the future has ended.
pub(crate) struct RecycledFuture<A: 'static, T: 'static> {
    slot: Option<Pin<Box<dyn FutureSlot<A, T>>>>,
    pool: &'static LocalKey<FuturePool<A, T>>,
}

impl<A, T> RecycledFuture<A, T> {
    /// Calls an async function on a run. A pool must always be used with the same function.
    #[inline]
    pub fn new<F: Future<Output = T> + Send + 'static>(
        pool: &'static LocalKey<FuturePool<A, T>>,
        function: impl Fn(&Run, A) -> F + Send + 'static,
        run: &Run,
        argument: A,
    ) -> Self {
        let pooled = pool.try_with(|pool| pool.borrow_mut().pop()).ok().flatten();
        let mut slot = pooled.unwrap_or_else(|| Box::pin(TypedSlot { function, future: None }));
        slot.as_mut().start(run, argument);
        Self { slot: Some(slot), pool }
    }

    fn recycle(&mut self) {
        let _ = self.pool.try_with(|pool| {
            let mut pool = pool.borrow_mut();
            if pool.len() < POOL_CAPACITY {
                pool.extend(self.slot.take());
            }
        });
    }
}

impl<A, T> Future for RecycledFuture<A, T> {
    type Output = T;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let poll = self.slot.as_mut().expect("a future is not polled after its end").as_mut().poll(context);
        // An async function has dropped all that it held by the time that it returns.
        if poll.is_ready() {
            self.recycle();
        }
        poll
    }
}
