//! One call of one component.
//!
//! A [`Call`] is a cheap view of a run, a component and the row that the component runs for. User code reads the run
//! through it, and `lookup` finds the parameter of a key or a case in it. `series` takes a call through its parts
//! (`invoke`), from its conditions to its stored result. On the way, `next` passes it through the component's
//! [`Wrapper`]s, `timer` limits its time, and `blocking` moves a sync function to a blocking thread.
//!
//! A *row* holds the calls for one object, or for the run as a whole, and a *cell* holds one call's status and result.

mod blocking;
mod invoke;
mod lookup;
mod next;
mod series;
mod timer;
mod wrapper;

use std::any::{Any, TypeId};
use std::fmt;

use tokio::sync::SetOnce;
use tokio::time::Instant;

pub(crate) use self::blocking::{BlockingThread, runtime};
pub use self::lookup::{KeyFn, KeyFunction};
pub use self::next::Next;
pub(crate) use self::series::{CallSeries, EarlyEnd};
pub(crate) use self::timer::{CallClock, Timer};
pub(crate) use self::wrapper::{AfterFailure, WrapperEntry};
pub use self::wrapper::{CircuitState, Wrapper, WrapperProfile};
use super::plan::PlanNode;
use super::run::{ForkedRun, Run};
use crate::core::base::{AnyValue, Type};
use crate::core::lineage::{ComponentTag, PipelineTag};
use crate::core::results::{
    All, CallCell, CallRow, ComponentLayout, Context, Entry, Error, Fault, Frame, ObjectScope, Output, ResultKey,
    ResultView, Results, SearchRange, WorkKind,
};
use crate::core::signature::{Family, Outcome};

/// What a function returned for one call, on its way from another task or thread.
pub(crate) type Answer = Result<Outcome, Error>;

/// One call of a component, through which closures, handlers and [`FromRun`](crate::FromRun) read the run.
///
/// The methods that fetch a single value return an error if it is missing, so that `?` reports it as it would be
/// reported for an annotated function.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub(crate) run: &'a Run,
    pub(crate) node: &'a PlanNode,
    /// The row of the object that the call is for, or the run's own row.
    pub(crate) row: CallRow<'a>,
    /// One signal for each earlier step of the call's `concurrently` group, which is set when that step has ended. It
    /// is empty if nothing in the group needs to wait for those signals.
    pub(crate) earlier: &'a [SetOnce<()>],
}

/// A call that another task or thread can hold, because it has a handle of its own on the run.
pub(crate) struct OwnedCall {
    run: ForkedRun,
    position: usize,
    index: usize,
}

impl OwnedCall {
    pub fn borrow(&self) -> Call<'_> {
        self.run.call(&self.run.plan().nodes[self.position], self.index)
    }
}

impl<'a> Call<'a> {
    /// Returns the run's input. `I` must be the pipeline's own input type.
    ///
    /// # Errors
    ///
    /// Returns [`Fault::WrongArgumentType`] if the input is not an `I`.
    pub fn input<I: Any>(&self) -> Result<&'a I, Error> {
        self.frame().input().ok_or_else(|| self.fault("input()", Type::of::<I>(), Some(self.frame().layout.input)))
    }

    /// Returns the newest `T` of this run.
    ///
    /// # Errors
    ///
    /// Returns [`Fault::MissingArgument`] if no earlier step has made a `T`.
    pub fn current<T: Any>(&self) -> Result<&'a T, Error> {
        self.require("current()", self.find_current())
    }

    /// Returns the newest `T` of this run or of the runs that it inherits from.
    ///
    /// # Errors
    ///
    /// Returns [`Fault::MissingArgument`] if none of those runs has made a `T`.
    pub fn latest<T: Any>(&self) -> Result<&'a T, Error> {
        let key = ResultKey::Type(TypeId::of::<T>());
        let value = match self.undone_results(key) {
            Some(mut results) => results.pop(),
            None => self.newest(SearchRange::Inherited, key).map(|entry| entry.value),
        };
        self.require("latest()", value.and_then(|value| value.downcast_ref()))
    }

    /// Returns every `T` of this run, oldest first.
    pub fn all_current<T: Any>(&self) -> All<'a, T> {
        let key = ResultKey::Type(TypeId::of::<T>());
        match self.undone_results(key) {
            Some(results) => results.into_iter().filter_map(|value| value.downcast_ref()).collect(),
            None => self.every(SearchRange::Current, key, |entry| entry.get()),
        }
    }

    /// Returns the value that the initializer made.
    ///
    /// # Errors
    ///
    /// Returns [`Fault::MissingArgument`] if there is no payload, or it is not a `P`.
    pub fn payload<P: Any>(&self) -> Result<&'a P, Error> {
        self.require("payload()", self.frame().payload().and_then(|payload| payload.downcast_ref()))
    }

    /// Returns the object that this call is for.
    ///
    /// # Errors
    ///
    /// Returns [`Fault::MissingArgument`] if the call has no object, or it is not a `T`.
    pub fn object<T: Any>(&self) -> Result<&'a T, Error> {
        self.require("object()", self.row.object(self.frame()).and_then(|object| object.downcast_ref()))
    }

    /// Returns the `T` that was given to [`Builder::state`](crate::Builder::state).
    ///
    /// # Errors
    ///
    /// Returns [`Fault::MissingArgument`] if the builder was given no `T`.
    pub fn state<T: Any>(&self) -> Result<&'a T, Error> {
        self.require("state()", self.run.plan().states.iter().find_map(|state| state.downcast_ref()))
    }

    /// Returns the results that this call can see.
    pub fn results(&self) -> Results {
        self.run.output.results.with_view(self.view(ObjectScope::EveryObject))
    }

    /// Returns the run's context.
    pub fn context(&self) -> &'a Context {
        &self.run.output.context
    }

    /// Returns the run's output, if this is a sink's call.
    pub fn output(&self) -> Option<&'a Output> {
        (self.node.spec.signature.family == Family::Sink).then_some(&self.run.output)
    }

    /// Returns the component's id.
    pub fn id(&self) -> &'a str {
        &self.layout().id
    }

    /// Returns the call's tag.
    pub fn tag(&self) -> &'a ComponentTag {
        self.frame().tag_of(self.layout(), self.row)
    }

    /// Returns the run's tag.
    pub fn pipeline_tag(&self) -> &'a PipelineTag {
        self.frame().tag()
    }

    /// Returns when the run must have ended.
    pub fn deadline(&self) -> Option<Instant> {
        self.run.deadline
    }

    pub(crate) fn find_current<T: Any>(&self) -> Option<&'a T> {
        self.newest_current(TypeId::of::<T>())?.downcast_ref()
    }

    fn newest_current(&self, ty: TypeId) -> Option<&'a AnyValue> {
        match self.undone_results(ResultKey::Type(ty)) {
            Some(mut results) => results.pop(),
            None => self.view(ObjectScope::LiveObjects).newest_current(self.frame(), ty),
        }
    }

    /// Returns which of the objects of its type the call is for, or `None` if the component runs once.
    pub(crate) fn object_index(&self) -> Option<usize> {
        self.node.kind.map(|_| self.row.index)
    }

    /// Returns the results that this call has registered, newest first.
    #[cfg(any(feature = "admin", feature = "metrics"))]
    pub(crate) fn own_results(&self) -> impl Iterator<Item = &'a AnyValue> + use<'a> {
        // The slot of a switch holds the number of its arm, which is no result.
        let is_switch = self.node.spec.origin == super::plan::ComponentOrigin::Switch;
        self.cell().results().filter(move |_| !is_switch)
    }

    /// Returns this call with a fork of its run. The arguments are those of [`Run::fork`].
    pub(crate) fn fork(self, counted_as: Option<usize>, kind: WorkKind) -> OwnedCall {
        OwnedCall { run: self.run.fork(counted_as, kind), position: self.node.position, index: self.row.index }
    }

    /// Returns the newest matching result that this call can see.
    pub(crate) fn newest(&self, range: SearchRange, key: ResultKey<'_>) -> Option<Entry<'a>> {
        self.view(ObjectScope::LiveObjects).newest(self.frame(), &self.run.output.results.ancestry, range, key)
    }

    /// Collects what `pick` takes from each matching result that this call can see, oldest first.
    pub(crate) fn every<T>(
        &self,
        range: SearchRange,
        key: ResultKey<'_>,
        pick: impl FnMut(Entry<'a>) -> Option<&'a T>,
    ) -> All<'a, T> {
        let ancestry = &self.run.output.results.ancestry;
        let found = self.view(ObjectScope::LiveObjects).all(self.frame(), ancestry, range, key, pick);
        found.into_iter().collect()
    }

    /// Returns what this call can see: the earlier steps' results for its own object or, if it has none, for the
    /// objects in `without_object`.
    fn view(&self, without_object: ObjectScope) -> ResultView {
        let scope = self.node.kind.map_or(without_object, |kind| ObjectScope::Object { kind, index: self.row.index });
        ResultView { before: self.node.sees_before, scope }
    }

    #[inline]
    pub(crate) fn frame(&self) -> &'a Frame {
        self.run.output.frame()
    }

    pub(crate) fn layout(&self) -> &'a ComponentLayout {
        &self.frame().layout.components[self.node.position]
    }

    /// Returns the cell that holds this call's status and result.
    #[inline]
    pub(crate) fn cell(&self) -> CallCell<'a> {
        self.row.cell(self.node.column)
    }

    /// Waits until every result that this call could see in written order is there.
    pub(crate) async fn earlier_steps(&self) {
        for step in self.earlier {
            step.wait().await;
        }
    }

    fn require<T: Any>(&self, parameter: &str, value: Option<&'a T>) -> Result<&'a T, Error> {
        value.ok_or_else(|| self.fault(parameter, Type::of::<T>(), None))
    }

    /// Makes the error for an argument that is missing or, if something was `found`, has another type.
    #[cold]
    pub(crate) fn fault(&self, parameter: impl ToString, expected: Type, found: Option<Type>) -> Error {
        let component = self.id().to_owned();
        let parameter = parameter.to_string();
        match found.filter(|&found| found != expected) {
            Some(found) => Fault::WrongArgumentType { component, parameter, expected, found }.into(),
            None => Fault::MissingArgument { component, parameter, expected }.into(),
        }
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(self.tag()).finish()
    }
}
