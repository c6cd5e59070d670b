//! The errors of calls and runs.
//!
//! Components, wrappers and handlers pass an [`Error`] around. It holds the user's own error, or a [`Fault`] that the
//! runtime raised, for example because [`catch`] caught a panic. An error that nothing handles becomes a
//! [`RunFailure`], which names the call, and reaches the caller as a [`RunError`] together with the partial output.

mod fault;
mod panic;
mod retry_after;
mod run_error;
mod snooze;

use std::any::Any;
use std::error::Error as StdError;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, iter};

pub use self::fault::Fault;
pub(crate) use self::panic::{catch, catch_async};
pub use self::retry_after::RetryAfter;
pub(crate) use self::run_error::RunFailure;
pub use self::run_error::{FailedUndo, RunError};
pub use self::snooze::Snooze;
use crate::core::base::Type;

type BoxError = Box<dyn StdError + Send + Sync>;

/// Why a call failed: the user's own error, or a [`Fault`] of the runtime.
///
/// `?` converts any standard error, an `anyhow::Error` or a string into it, and
/// [`downcast_ref`](Self::downcast_ref) finds the original again. That conversion is why it cannot be a
/// [`std::error::Error`] itself.
#[derive(Clone)]
pub struct Error(Arc<ErrorRepr>);

/// What an [`Error`] holds.
enum ErrorRepr {
    /// A standard error or a string, with the type that it had.
    Standard(BoxError, #[cfg_attr(not(any(feature = "admin", feature = "metrics")), allow(dead_code))] Type),
    /// An `anyhow::Error` is kept as it came, because boxing it would hide the type inside.
    Anyhow(anyhow::Error),
    /// An error with advice on trying again.
    Marked(RetryMark),
}

impl Error {
    /// Marks an error as one that trying again cannot mend, so that [`Retry`](crate::Retry) gives up at once.
    pub fn permanent(error: impl Into<Error>) -> Self {
        Self(Arc::new(ErrorRepr::Marked(RetryMark { error: error.into(), advice: RetryAdvice::Never })))
    }

    /// Marks an error with the time to wait before the next attempt, as the HTTP header `Retry-After` does.
    /// [`RetryAfter`] says who honours that, and lets an error type of your own say the same.
    pub fn retry_after(error: impl Into<Error>, wait: Duration) -> Self {
        Self(Arc::new(ErrorRepr::Marked(RetryMark { error: error.into(), advice: RetryAdvice::After(wait) })))
    }

    /// Returns how long the error asks to wait before the next attempt, from [`retry_after`](Self::retry_after) or a
    /// [`RetryAfter`] among its sources.
    pub fn requested_wait(&self) -> Option<Duration> {
        let marked = self.find_advice(&|advice| match advice {
            RetryAdvice::After(wait) => Some(wait),
            RetryAdvice::Never => None,
        });
        marked.or_else(|| Some(self.downcast_ref::<RetryAfter>()?.0))
    }

    /// Returns whether another attempt is pointless: the error was marked [`permanent`](Self::permanent), or it is a
    /// panic or an argument that could not be fetched.
    pub fn is_permanent(&self) -> bool {
        self.is_marked_permanent() || self.fault().is_some_and(Fault::is_permanent)
    }

    /// Returns whether the user marked this error, or one inside it, as permanent. Unlike [`Self::is_permanent`], it
    /// ignores faults.
    pub(crate) fn is_marked_permanent(&self) -> bool {
        self.find_advice(&|advice| (advice == RetryAdvice::Never).then_some(())).is_some()
    }

    /// Returns whether the error only puts a job off, so that nothing may handle it or count it as a failure.
    pub(crate) fn is_snooze(&self) -> bool {
        self.is::<Snooze>()
    }

    /// Returns what `pick` makes of the outermost mark that it accepts, on this error or on one inside it.
    fn find_advice<T>(&self, pick: &dyn Fn(RetryAdvice) -> Option<T>) -> Option<T> {
        let first: &(dyn StdError + 'static) = &**self;
        let mark = iter::successors(Some(first), |&error| error.source()).find_map(|error| error.downcast_ref());
        let marked = mark.and_then(|RetryMark { error, advice }| pick(*advice).or_else(|| error.find_advice(pick)));
        marked.or_else(|| self.nested()?.find_advice(pick))
    }

    /// Returns the error's label in metrics: the name of its [`Fault`], or else that of its type without module paths.
    /// Errors whose type is not known, such as strings and `anyhow` errors, are all `other`.
    #[cfg(any(feature = "admin", feature = "metrics"))]
    pub(crate) fn label(&self) -> String {
        if let Some(fault) = self.fault() {
            return fault.name().to_owned();
        }
        let unnamed = [Type::of::<String>(), Type::of::<&str>(), Type::of::<BoxError>()];
        match (&*self.0, self.nested()) {
            (ErrorRepr::Marked(mark), _) => mark.error.label(),
            (_, Some(nested)) => nested.label(),
            // Many crates call their error type `Error`, so that name keeps its path.
            (ErrorRepr::Standard(_, ty), None) if ty.to_string() == "Error" => format!("{ty:#}"),
            (ErrorRepr::Standard(_, ty), None) if !unnamed.contains(ty) => ty.to_string(),
            _ => "other".to_owned(),
        }
    }

    /// Returns whether both are handles on the same error.
    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Returns the first `E` in this error or the chain of its sources.
    pub fn downcast_ref<E: StdError + Send + Sync + 'static>(&self) -> Option<&E> {
        let direct = match &*self.0 {
            ErrorRepr::Standard(..) => None,
            ErrorRepr::Anyhow(error) => error.downcast_ref(),
            ErrorRepr::Marked(mark) => return mark.error.downcast_ref(),
        };
        direct.or_else(|| self.chain().find_map(|error| error.downcast_ref())).or_else(|| self.nested()?.downcast_ref())
    }

    /// Returns whether [`downcast_ref`](Self::downcast_ref) finds an `E`.
    pub fn is<E: StdError + Send + Sync + 'static>(&self) -> bool {
        self.downcast_ref::<E>().is_some()
    }

    /// Returns the [`Fault`], if the runtime raised this error rather than the user's code.
    pub fn fault(&self) -> Option<&Fault> {
        self.downcast_ref()
    }

    /// Borrows the error as a standard one.
    pub fn as_std(&self) -> &(dyn StdError + Send + Sync + 'static) {
        match &*self.0 {
            ErrorRepr::Standard(error, _) => error.as_ref(),
            ErrorRepr::Anyhow(error) => error.as_ref(),
            ErrorRepr::Marked(mark) => mark.error.as_std(),
        }
    }

    /// Converts the error into a standard one, whose source is the original.
    pub fn into_std(self) -> impl StdError + Send + Sync + 'static {
        StdWrapper(self)
    }

    /// Returns the error and its sources, outermost first.
    fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        let first: &(dyn StdError + 'static) = self.as_std();
        iter::successors(Some(first), |&error| error.source())
    }

    /// Returns the first `Error` that is wrapped somewhere in this one, such as that of a nested pipeline's run.
    fn nested(&self) -> Option<&Error> {
        self.chain().find_map(|error| match error.downcast_ref::<StdWrapper>() {
            Some(StdWrapper(wrapped)) => Some(wrapped),
            None => error.downcast_ref::<RunError>().map(RunError::error),
        })
    }
}

impl<E: Into<BoxError> + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        // Rust has no specialization, so an `anyhow::Error` is recognised at run time and moved out of an `Option`.
        let mut error = Some(error);
        let anyhow = (&mut error as &mut dyn Any).downcast_mut().and_then(Option::take);
        Self(Arc::new(match anyhow {
            Some(anyhow) => ErrorRepr::Anyhow(anyhow),
            None => ErrorRepr::Standard(error.expect("only an anyhow error is taken").into(), Type::of::<E>()),
        }))
    }
}

/// Lets an `Error` be the `#[from]` or `#[source]` field of an error that is derived with `thiserror`.
///
/// The outer error stays [permanent](Error::permanent) if this one is, unless its variant is `#[error(transparent)]`,
/// which leaves this error out of the chain of sources.
impl Deref for Error {
    type Target = dyn StdError + Send + Sync + 'static;

    fn deref(&self) -> &Self::Target {
        match &*self.0 {
            ErrorRepr::Marked(mark) => mark,
            _ => self.as_std(),
        }
    }
}

/// What the user has said about trying again after an error.
#[derive(Debug, Clone, Copy, PartialEq)]
enum RetryAdvice {
    Never,
    After(Duration),
}

/// Puts advice on an error. It is a standard error itself, so that the mark shows in another error's sources.
#[derive(Debug)]
struct RetryMark {
    error: Error,
    advice: RetryAdvice,
}

impl fmt::Display for RetryMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl StdError for RetryMark {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.error.as_std())
    }
}

/// An [`Error`] as a standard error, from [`Error::into_std`].
#[derive(Debug)]
struct StdWrapper(Error);

impl fmt::Display for StdWrapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl StdError for StdWrapper {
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
