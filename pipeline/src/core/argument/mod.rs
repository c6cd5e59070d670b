//! How a component gets its arguments.

mod call;
pub mod fetch;
mod from_run;
pub mod types;

use std::sync::Arc;

pub use call::Call;
pub use from_run::FromRun;

use super::results::{AnyValue, Frame};

/// A `fn(&Frame) -> Option<&T>` that borrows the input as some `T`.
#[doc(hidden)]
#[derive(Clone)]
pub struct InputAccessor(Arc<AnyValue>);

impl InputAccessor {
    pub(crate) fn new<T: ?Sized + 'static>(lens: fn(&Frame) -> Option<&T>) -> Self {
        Self(Arc::new(lens))
    }
}

/// Where `build()` found that an argument will be.
pub(crate) enum Binding {
    Input(InputAccessor),
    /// Most likely in this cell of the call's own row; if that is empty, search.
    OwnCell(usize),
    /// Likewise in the run's row, for a call that has an object.
    RunCell(usize),
    Object,
    State(Arc<AnyValue>),
    /// In the run's input, which is a [`HandoffArguments`](super::component::HandoffArguments).
    Given,
    /// Looked up on each call.
    Dynamic,
}
