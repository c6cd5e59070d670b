//! Lets a stream call a step on a record directly, without a run around it.
//!
//! The attributes generate a [`DirectFunction`] for each component that takes one `#[input]` and otherwise only
//! `#[state]`, because such a component needs nothing that a run provides. Without the feature `stream`, that code is
//! left out.

#![allow(missing_docs, reason = "only generated code names these")]

use std::any::Any;
use std::sync::Arc;

use super::configure::Component;
use super::probe::ComponentError;
use crate::core::base::AnyValue;
use crate::core::execute::{Binding, DirectBody, InlineFuture, PlanNode};
use crate::core::results::Error;
use crate::core::shape::Shape;
use crate::core::signature::{Batch, Quantity};

/// The future of a direct call of an async function that returns a `V`.
pub type DirectFuture<'a, V> = InlineFuture<'a, Result<V, Error>>;

/// The future of a direct call of a batched function, whose answers are `V`s.
pub type DirectBatchFuture<'a, V> = DirectFuture<'a, Vec<Result<V, Error>>>;

/// Identifies a stream's input segment. The stream gives the number its meaning.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SegmentOrigin(pub u64);

/// A segment of a stream, with the input segment that it came of. The loop that calls a sync function handles these, so
/// that the compiler can inline the function into it.
#[derive(Clone)]
pub struct Item<T> {
    pub origin: SegmentOrigin,
    pub value: T,
}

/// What a sync function has returned for the first segments of a batch.
pub struct SyncOutputs<O> {
    pub items: Vec<Item<O>>,
    /// For each output, the index of its segment. It stays empty if the function has one result for each call.
    pub sources: Vec<u32>,
    /// How many calls have succeeded, and how many of those had no result.
    pub calls: u32,
    pub empty_calls: usize,
}

/// A component's function of its input `T`. `S` is the shape of what it returns, without any `Result`.
pub enum DirectFunction<T: ?Sized, S: Shape> {
    Sync(Arc<SyncCalls<T, S::Item>>),
    Async(for<'a> fn(&'a T, &'a DirectArguments) -> DirectFuture<'a, S::Value>),
    Batched(for<'a> fn(Batch<'a, T>, &'a DirectArguments) -> DirectBatchFuture<'a, S::Value>),
}

/// A [`DirectFunction`] that borrows its input from an `I`.
pub enum DirectCall<I, S: Shape> {
    Single(SingleCall<I, S>),
    Batched(Box<BatchedCall<I, S::Value>>),
}

/// The [`DirectCall`] of a function that is not batched.
pub enum SingleCall<I, S: Shape> {
    Sync(Box<SyncCallsOnSegments<I, S::Item>>),
    Async(Box<AsyncCall<I, S::Value>>),
}

/// Calls a sync function on each input in turn, and records what it returns, until a call fails.
type SyncCalls<T, O> = dyn Fn(&[Item<&T>], &DirectArguments, &mut SyncOutputs<O>) -> Result<(), Error> + Send + Sync;
type SyncCallsOnSegments<I, O> =
    dyn Fn(&[Item<I>], &DirectArguments, &mut SyncOutputs<O>) -> Result<(), Error> + Send + Sync;
type AsyncCall<I, V> = dyn for<'a> Fn(&'a I, &'a DirectArguments) -> DirectFuture<'a, V> + Send + Sync;
pub(crate) type BatchedCall<I, V> =
    dyn for<'a> Fn(&[&'a Item<I>], &'a DirectArguments) -> DirectBatchFuture<'a, V> + Send + Sync;

impl<T: ?Sized + 'static, S: Shape> DirectFunction<T, S> {
    /// Wraps a sync function in a loop, into which the compiler can inline it.
    pub fn sync(function: impl Fn(&T, &DirectArguments) -> Result<S::Value, Error> + Send + Sync + 'static) -> Self {
        Self::Sync(Arc::new(move |inputs, others, outputs| {
            for &Item { origin, value: input } in inputs {
                let mut is_empty = true;
                S::for_each_item(function(input, others)?, |value| {
                    is_empty = false;
                    outputs.items.push(Item { origin, value });
                    if S::QUANTITY != Some(Quantity::One) {
                        outputs.sources.push(outputs.calls);
                    }
                });
                if is_empty {
                    outputs.empty_calls += 1;
                }
                outputs.calls += 1;
            }
            Ok(())
        }))
    }

    /// Returns the call that borrows the input through `lend`.
    pub(crate) fn on_input<I>(&self, lend: impl Fn(&I) -> &T + Send + Sync + 'static) -> DirectCall<I, S> {
        match *self {
            Self::Sync(ref calls) => {
                let calls = calls.clone();
                DirectCall::Single(SingleCall::Sync(Box::new(move |segments, others, outputs| {
                    let inputs = segments.iter().map(|item| Item { origin: item.origin, value: lend(&item.value) });
                    calls(&inputs.collect::<Vec<_>>(), others, outputs)
                })))
            }
            Self::Async(function) => {
                DirectCall::Single(SingleCall::Async(Box::new(move |input, others| function(lend(input), others))))
            }
            Self::Batched(function) => DirectCall::Batched(Box::new(move |segments, others| {
                function(segments.iter().map(|segment| lend(&segment.value)).collect(), others)
            })),
        }
    }
}

/// All arguments of a direct call but its input.
pub struct DirectArguments {
    receiver: Option<Arc<AnyValue>>,
    /// The value of each `#[state]`, by the parameter's index.
    states: Vec<Option<Arc<AnyValue>>>,
}

impl DirectArguments {
    pub(crate) fn of(node: &PlanNode) -> Self {
        let state = |binding: &Binding| if let Binding::State(state) = binding { Some(state.clone()) } else { None };
        let receiver = node.spec.direct.as_ref().and_then(|direct| direct.receiver.clone());
        Self { receiver, states: node.bindings.iter().map(state).collect() }
    }

    /// Returns the value whose `impl` block is annotated.
    #[inline]
    pub fn receiver<T: Any>(&self) -> &T {
        self.receiver.as_deref().and_then(|receiver| receiver.downcast_ref()).expect("a method has its receiver")
    }

    /// Returns the value of the `#[state]` parameter with that index.
    #[inline]
    pub fn state<T: Any>(&self, index: usize) -> &T {
        self.states[index].as_deref().and_then(|state| state.downcast_ref()).expect("`build()` has bound each state")
    }
}

impl<F, S, A> Component<F, S, A> {
    /// Adds the function for direct calls, and the value that it is a method of.
    #[doc(hidden)]
    pub fn with_direct<T: ?Sized + 'static, R: Shape>(
        mut self,
        receiver: Option<Arc<AnyValue>>,
        function: DirectFunction<T, R>,
    ) -> Self {
        self.spec.direct = Some(DirectBody { function: Arc::new(function), receiver });
        self
    }
}

/// Converts the error of what a function returned.
#[allow(clippy::missing_errors_doc)]
#[inline]
pub fn convert_error<V, E: ComponentError>(returned: Result<V, E>) -> Result<V, Error> {
    returned.map_err(E::into_error)
}

/// Adds a direct function to a component. Without the feature `stream`, another version of this macro leaves it out.
#[doc(hidden)]
#[macro_export]
macro_rules! __direct {
    ($component:expr, $receiver:expr, $function:expr) => {
        $component.with_direct($receiver, $function)
    };
}
