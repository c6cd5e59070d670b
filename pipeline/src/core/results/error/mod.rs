//! The errors of calls and runs.
//!
//! Components, wrappers and handlers pass an [`Error`] around. It holds the user's own error, or a [`Fault`] that the
//! runtime raised, for example because [`catch`] caught a panic. An error that nothing handles becomes a
//! [`RunFailure`], which names the call, and reaches the caller as a [`RunError`] together with the partial output.

mod fault;
mod panic;
mod run_error;

use std::any::Any;
use std::error::Error as StdError;
use std::ops::Deref;
use std::sync::Arc;
use std::{fmt, iter};

pub use self::fault::Fault;
pub(crate) use self::panic::{catch, catch_async};
pub use self::run_error::RunError;
pub(crate) use self::run_error::RunFailure;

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
    Standard(BoxError),
    /// An `anyhow::Error` is kept as it came, because boxing it would hide the type inside.
    Anyhow(anyhow::Error),
    /// An error that was marked as not worth another attempt.
    Permanent(PermanentMark),
}

impl Error {
    /// Marks an error as one that trying again cannot mend, so that [`Retry`](crate::Retry) gives up at once.
    pub fn permanent(error: impl Into<Error>) -> Self {
        Self(Arc::new(ErrorRepr::Permanent(PermanentMark(error.into()))))
    }

    /// Returns whether another attempt is pointless: the error was marked [`permanent`](Self::permanent), or it is a
    /// panic or an argument that could not be fetched.
    pub fn is_permanent(&self) -> bool {
        self.is_marked_permanent() || self.fault().is_some_and(Fault::is_permanent)
    }

    /// Returns whether the user marked this error, or one inside it, as permanent. Unlike [`Self::is_permanent`], it
    /// ignores faults.
    pub(crate) fn is_marked_permanent(&self) -> bool {
        matches!(*self.0, ErrorRepr::Permanent(_))
            || self.chain().any(|error| error.is::<PermanentMark>())
            || self.nested().is_some_and(Self::is_marked_permanent)
    }

    /// Returns whether both are handles on the same error.
    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Returns the first `E` in this error or the chain of its sources.
    pub fn downcast_ref<E: StdError + Send + Sync + 'static>(&self) -> Option<&E> {
        let direct = match &*self.0 {
            ErrorRepr::Standard(_) => None,
            ErrorRepr::Anyhow(error) => error.downcast_ref(),
            ErrorRepr::Permanent(PermanentMark(error)) => return error.downcast_ref(),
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
            ErrorRepr::Standard(error) => error.as_ref(),
            ErrorRepr::Anyhow(error) => error.as_ref(),
            ErrorRepr::Permanent(PermanentMark(error)) => error.as_std(),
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
            None => ErrorRepr::Standard(error.expect("only an anyhow error is taken").into()),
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
            ErrorRepr::Permanent(mark) => mark,
            _ => self.as_std(),
        }
    }
}

/// Marks an error as permanent. It is a standard error itself, so that the mark shows in another error's sources.
#[derive(Debug)]
struct PermanentMark(Error);

impl fmt::Display for PermanentMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl StdError for PermanentMark {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.0.as_std())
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
