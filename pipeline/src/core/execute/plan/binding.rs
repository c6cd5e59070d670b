//! Where each argument of a component is found. `build()` works this out once, so that most calls need no search.

use std::sync::Arc;

use crate::core::base::AnyValue;
use crate::core::results::Frame;

/// Holds a `fn(&Frame) -> Option<&T>` that borrows the run's input as some `T`, with `T` erased.
#[doc(hidden)]
#[derive(Clone)]
pub struct InputAccessor(pub(crate) Arc<AnyValue>);

impl InputAccessor {
    pub(crate) fn new<T: ?Sized + 'static>(accessor: fn(&Frame) -> Option<&T>) -> Self {
        Self(Arc::new(accessor))
    }
}

/// Where `build()` found that an argument will be.
pub(crate) enum Binding {
    /// The argument is the run's input.
    Input(InputAccessor),
    /// The argument is most likely in this column of the call's own row. If the cell is empty, the results are searched.
    OwnCell(usize),
    /// Like `OwnCell`, but the column is that of the run's row, while the call may be for an object.
    RunCell(usize),
    /// The argument is a result of the call that this component undoes, and of no other.
    Undone,
    /// The argument is the call's object.
    Object,
    /// The argument is this value, which was given to the builder.
    State(Arc<AnyValue>),
    /// The argument is in the run's input, which is a [`HandoffArguments`](super::HandoffArguments).
    HandedOff,
    /// The argument is looked up on each call.
    Dynamic,
}
