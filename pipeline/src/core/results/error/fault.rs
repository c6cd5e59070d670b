//! The failures that the runtime raises itself.

use std::time::Duration;

use crate::core::base::Type;
use crate::core::results::output::Ending;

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
    #[error("`{component}` needs `{parameter}`, but found {}", one_instead_of(.found, .expected))]
    WrongArgumentType { component: String, parameter: String, expected: Type, found: Type },
    /// A wrapper returned an [`Outcome`](crate::Outcome) that its component does not return.
    #[error("a wrapper gave `{component}` an outcome that is not its `{expected}`")]
    WrongOutcomeType { component: String, expected: String },
    /// A batched component did not return one answer for each member.
    #[error(
        "`{component}` returned {answers} answer(s) for a batch of {members}; return one for each member, in order"
    )]
    WrongAnswerCount { component: String, members: usize, answers: usize },
    /// A run of a pipeline that is [`returning`](crate::Builder::returning) a result has ended without one.
    #[error("the run {} and has no `{expected}` to return", how_it_ended(*.ending))]
    NoResult { expected: Type, ending: Ending },
    /// A [`Timeout`](crate::Timeout) ran out.
    #[error("timed out after {after:?}")]
    TimedOut { after: Duration },
    /// A [`CircuitBreaker`](crate::CircuitBreaker) refused the call.
    #[error("the circuit breaker is open")]
    CircuitOpen,
    /// A [`RateLimit`](crate::RateLimit) could not let the call start within its `max_wait`.
    #[error("the rate limit is reached")]
    RateLimited,
    /// A [`ConcurrencyLimit`](crate::ConcurrencyLimit) could not let the call start within its `max_wait`.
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
    /// Returns whether the fault shows that the pipeline's parts do not fit together, rather than that one call failed.
    pub(crate) fn is_wiring(&self) -> bool {
        use Fault::{MissingArgument, WrongAnswerCount, WrongArgumentType, WrongOutcomeType};
        matches!(
            self,
            MissingArgument { .. } | WrongArgumentType { .. } | WrongOutcomeType { .. } | WrongAnswerCount { .. }
        )
    }

    pub(super) fn is_permanent(&self) -> bool {
        self.is_wiring() || matches!(self, Self::Panicked { .. } | Self::Closed)
    }

    /// Returns the name of the variant.
    #[cfg(any(feature = "admin", feature = "metrics"))]
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Panicked { .. } => "Panicked",
            Self::MissingArgument { .. } => "MissingArgument",
            Self::WrongArgumentType { .. } => "WrongArgumentType",
            Self::WrongOutcomeType { .. } => "WrongOutcomeType",
            Self::WrongAnswerCount { .. } => "WrongAnswerCount",
            Self::NoResult { .. } => "NoResult",
            Self::TimedOut { .. } => "TimedOut",
            Self::CircuitOpen => "CircuitOpen",
            Self::RateLimited => "RateLimited",
            Self::Overloaded => "Overloaded",
            Self::DeadlineExceeded => "DeadlineExceeded",
            Self::Closed => "Closed",
            Self::Abandoned => "Abandoned",
        }
    }
}

/// Words two types for the message of [`Fault::WrongArgumentType`], with their module paths if only those differ.
fn one_instead_of(found: &Type, expected: &Type) -> String {
    if found.to_string() == expected.to_string() {
        format!("`{found:#}` instead of `{expected:#}`")
    } else {
        format!("`{found}` instead of `{expected}`")
    }
}

/// Words an ending for the message of [`Fault::NoResult`].
fn how_it_ended(ending: Ending) -> &'static str {
    match ending {
        Ending::Stopped => "was ended by `Strategy::Stop`",
        Ending::Aborted => "was ended by `Strategy::Abort`",
        Ending::Exited => "was ended by `Strategy::Exit`",
        Ending::Recovered | Ending::Failed => "recovered from an error",
        Ending::Completed => "completed",
    }
}
