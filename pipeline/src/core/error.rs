//! The error that components, wrappers and handlers pass around.

use std::any::Any;
use std::error::Error as StdError;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use std::{fmt, iter};

use super::component::Type;

type BoxError = Box<dyn StdError + Send + Sync>;

/// Why a call failed: the user's own error, or a [`Fault`] of the runtime.
///
/// `?` converts any standard error, an `anyhow::Error` or a string into it, and
/// [`downcast_ref`](Self::downcast_ref) finds the original again. That conversion is why it cannot be a
/// [`std::error::Error`] itself.
#[derive(Clone)]
pub struct Error(Arc<Cause>);

enum Cause {
    Standard(BoxError),
    /// Kept as it came, because boxing it would hide the type inside.
    Anyhow(anyhow::Error),
    Permanent(Error),
}

impl Error {
    /// An error that trying again cannot mend, so that [`Retry`](crate::Retry) gives up at once.
    pub fn permanent(error: impl Into<Error>) -> Self {
        Self(Arc::new(Cause::Permanent(error.into())))
    }

    /// Whether another attempt is pointless: the error was marked [`permanent`](Self::permanent), or it is a
    /// panic or an argument that could not be fetched.
    pub fn is_permanent(&self) -> bool {
        self.is_marked_permanent() || self.fault().is_some_and(Fault::is_permanent)
    }

    pub(crate) fn is_marked_permanent(&self) -> bool {
        matches!(*self.0, Cause::Permanent(_)) || self.inner().is_some_and(Self::is_marked_permanent)
    }

    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The first `E` in this error or the chain of its sources.
    pub fn downcast_ref<E: StdError + Send + Sync + 'static>(&self) -> Option<&E> {
        let direct = match &*self.0 {
            Cause::Standard(_) => None,
            Cause::Anyhow(error) => error.downcast_ref(),
            Cause::Permanent(error) => return error.downcast_ref(),
        };
        direct.or_else(|| self.chain().find_map(|error| error.downcast_ref())).or_else(|| self.inner()?.downcast_ref())
    }

    /// Whether [`downcast_ref`](Self::downcast_ref) finds an `E`.
    pub fn is<E: StdError + Send + Sync + 'static>(&self) -> bool {
        self.downcast_ref::<E>().is_some()
    }

    /// The runtime's own reason, if it raised this error.
    pub fn fault(&self) -> Option<&Fault> {
        self.downcast_ref()
    }

    /// The error as a standard one.
    pub fn as_std(&self) -> &(dyn StdError + Send + Sync + 'static) {
        match &*self.0 {
            Cause::Standard(error) => error.as_ref(),
            Cause::Anyhow(error) => error.as_ref(),
            Cause::Permanent(error) => error.as_std(),
        }
    }

    /// The error as an owned standard one, whose source is the original.
    pub fn into_std(self) -> impl StdError + Send + Sync + 'static {
        Passed(self)
    }

    fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        let first: &(dyn StdError + 'static) = self.as_std();
        iter::successors(Some(first), |&error| error.source())
    }

    /// The error that this one passes on, as that of another pipeline's run.
    fn inner(&self) -> Option<&Error> {
        self.chain().find_map(|error| match error.downcast_ref::<Passed>() {
            Some(Passed(passed)) => Some(passed),
            None => Some(error.downcast_ref::<crate::RunError>()?.error()),
        })
    }
}

impl<E: Into<BoxError> + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        let mut error = Some(error);
        let anyhow = (&mut error as &mut dyn Any).downcast_mut().and_then(Option::take);
        Self(Arc::new(match anyhow {
            Some(anyhow) => Cause::Anyhow(anyhow),
            None => Cause::Standard(error.expect("only an anyhow error is taken").into()),
        }))
    }
}

#[derive(Debug)]
struct Passed(Error);

impl fmt::Display for Passed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl StdError for Passed {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.0.as_std())
    }
}

impl From<Error> for anyhow::Error {
    fn from(error: Error) -> Self {
        error.into_std().into()
    }
}

impl From<Error> for Box<dyn StdError> {
    fn from(error: Error) -> Self {
        Box::new(error.into_std())
    }
}

/// Prints the error and each source that adds something.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.as_std().to_string();
        for source in self.chain().skip(1).map(ToString::to_string) {
            if !text.contains(&source) {
                text = format!("{text}: {source}");
            }
        }
        f.write_str(&text)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A failure that the runtime raised, rather than the user's code.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum Fault {
    /// A component, wrapper, handler or other callback panicked.
    #[error("panicked: {message}")]
    Panicked { message: String },
    /// A required argument was not there.
    #[error("`{component}` needs `{parameter}`, but this run has no such `{expected}`")]
    MissingArgument { component: String, parameter: String, expected: Type },
    /// A named result or a context entry has another type than its parameter.
    #[error("`{component}` needs `{parameter}`, but found `{found}` instead of `{expected}`")]
    WrongArgumentType { component: String, parameter: String, expected: Type, found: Type },
    /// A wrapper returned an [`Outcome`](crate::Outcome) that its component does not return.
    #[error("a wrapper gave `{component}` an outcome that is not its `{expected}`")]
    WrongOutcomeType { component: String, expected: String },
    /// A [`Timeout`](crate::Timeout) ran out.
    #[error("timed out after {after:?}")]
    TimedOut { after: Duration },
    /// A [`CircuitBreaker`](crate::CircuitBreaker) refused the call.
    #[error("the circuit breaker is open")]
    CircuitOpen,
    /// A [`RateLimit`](crate::RateLimit) had no turn within its longest wait.
    #[error("the rate limit is reached")]
    RateLimited,
    /// A [`ConcurrencyLimit`](crate::ConcurrencyLimit) had no place within its longest wait.
    #[error("the concurrency limit is reached")]
    Overloaded,
    /// The run's deadline passed.
    #[error("the run's deadline passed")]
    DeadlineExceeded,
    /// The pipeline takes no more runs.
    #[error("the pipeline is closed")]
    Closed,
    /// The executor dropped the call, as a runtime does when it shuts down.
    #[error("the executor dropped the call before it ended; await `close()` before the runtime stops")]
    Abandoned,
}

impl Fault {
    pub(crate) fn is_wiring(&self) -> bool {
        matches!(self, Self::MissingArgument { .. } | Self::WrongArgumentType { .. } | Self::WrongOutcomeType { .. })
    }

    fn is_permanent(&self) -> bool {
        self.is_wiring() || matches!(self, Self::Panicked { .. } | Self::Closed)
    }
}

/// Runs the user's code, and turns its panic into an error.
#[inline]
pub(crate) fn catch<T>(code: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(panicked)
}

/// Runs code whose panic has nobody to go to, and must not spread. The panic hook still tells of it.
pub(crate) fn contain(code: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(code));
}

/// [`catch`] for a future.
#[inline]
pub(crate) fn catch_async<T>(
    mut code: impl Future<Output = Result<T, Error>> + Unpin,
) -> impl Future<Output = Result<T, Error>> {
    poll_fn(move |context| {
        let poll = catch_unwind(AssertUnwindSafe(|| Pin::new(&mut code).poll(context)));
        poll.unwrap_or_else(|payload| Poll::Ready(panicked(payload)))
    })
}

#[cold]
fn panicked<T>(payload: Box<dyn Any + Send>) -> Result<T, Error> {
    let text = payload.downcast_ref::<&str>().copied();
    let text = text.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    Err(Fault::Panicked { message: text.unwrap_or("no message").to_owned() }.into())
}
