//! Turns a panic in user code into an [`Error`].

use std::any::Any;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::Poll;

use super::Error;
use super::fault::Fault;

/// Runs the user's code, and turns its panic into an error.
#[inline]
pub(crate) fn catch<T>(code: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(panicked)
}

/// Like [`catch`], but for a future.
#[inline]
pub(crate) fn catch_async<T>(
    mut code: impl Future<Output = Result<T, Error>> + Unpin,
) -> impl Future<Output = Result<T, Error>> + Unpin {
    poll_fn(move |context| {
        let poll = catch_unwind(AssertUnwindSafe(|| Pin::new(&mut code).poll(context)));
        poll.unwrap_or_else(|payload| Poll::Ready(panicked(payload)))
    })
}

/// Turns the payload of a panic into a [`Fault::Panicked`].
#[cold]
fn panicked<T>(payload: Box<dyn Any + Send>) -> Result<T, Error> {
    let text = payload.downcast_ref::<&str>().copied();
    let text = text.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    Err(Fault::Panicked { message: text.unwrap_or("no message").to_owned() }.into())
}
