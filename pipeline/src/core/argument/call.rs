use std::any::{Any, TypeId};
use std::fmt;

use tokio::sync::SetOnce;
use tokio::time::Instant;

use crate::core::results::{Cell, Entry, Frame, Key, Place, Reach, Row, Scope, View};
use crate::core::run::{Node, Run};
use crate::{All, ComponentTag, Context, Error, Family, Fault, Output, PipelineTag, Results, Type};

/// One call of a component, and through it the run: what closures, handlers and [`FromRun`](crate::FromRun) see.
///
/// What an annotated function would require is an error here when it is missing, so that `?` reports it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub(crate) run: &'a Run,
    pub(crate) node: &'a Node,
    pub(crate) row: &'a Row,
    /// The row's index among those of its kind.
    pub(crate) index: usize,
    /// The signals of the earlier steps of its group.
    pub(crate) earlier: &'a [SetOnce<()>],
}

impl<'a> Call<'a> {
    /// The run's input. `I` is the pipeline's own input type.
    pub fn input<I: Any>(&self) -> Result<&'a I, Error> {
        self.frame().input().ok_or_else(|| self.fault("input()", Type::of::<I>(), Some(self.frame().layout.input)))
    }

    /// The newest `T` of this run.
    pub fn current<T: Any>(&self) -> Result<&'a T, Error> {
        self.require("current()", self.find_current())
    }

    /// The newest `T`, inherited ones included.
    pub fn latest<T: Any>(&self) -> Result<&'a T, Error> {
        let entry = self.newest(Reach::Inherited, Key::Type(TypeId::of::<T>()));
        self.require("latest()", entry.and_then(|entry| entry.get()))
    }

    /// Every `T` of this run, oldest first.
    pub fn all_current<T: Any>(&self) -> All<'a, T> {
        self.every(Reach::Current, Key::Type(TypeId::of::<T>()), |entry| entry.get())
    }

    /// The initializer's value.
    pub fn payload<P: Any>(&self) -> Result<&'a P, Error> {
        self.require("payload()", self.frame().payload().and_then(|payload| payload.downcast_ref()))
    }

    /// The object that this call is for.
    pub fn object<T: Any>(&self) -> Result<&'a T, Error> {
        self.require("object()", self.row.object(self.frame()).and_then(|object| object.downcast_ref()))
    }

    /// A value that was given to [`Builder::state`](crate::Builder::state).
    pub fn state<T: Any>(&self) -> Result<&'a T, Error> {
        self.require("state()", self.run.plan().states.iter().find_map(|(_, state)| state.downcast_ref()))
    }

    /// The results that this call can see.
    pub fn results(&self) -> Results {
        self.run.output.results.through(self.view(Scope::EveryObject))
    }

    /// The run's context.
    pub fn context(&self) -> &'a Context {
        &self.run.output.context
    }

    /// The run's output, if this is a sink's call.
    pub fn output(&self) -> Option<&'a Output> {
        (self.node.spec.signature.family == Family::Sink).then_some(&self.run.output)
    }

    /// The component's id.
    pub fn id(&self) -> &'a str {
        &self.place().id
    }

    /// The call's tag.
    pub fn tag(&self) -> &'a ComponentTag {
        self.frame().tag_of(self.place(), self.row)
    }

    /// The run's tag.
    pub fn pipeline_tag(&self) -> &'a PipelineTag {
        self.frame().tag()
    }

    /// When the run must have ended.
    pub fn deadline(&self) -> Option<Instant> {
        self.run.deadline
    }

    pub(crate) fn find_current<T: Any>(&self) -> Option<&'a T> {
        self.newest(Reach::Current, Key::Type(TypeId::of::<T>()))?.get()
    }

    pub(crate) fn newest(&self, reach: Reach, key: Key<'_>) -> Option<Entry<'a>> {
        self.view(Scope::LiveObjects).newest(self.frame(), &self.run.output.results.ancestry, reach, key)
    }

    pub(crate) fn every<T>(
        &self,
        reach: Reach,
        key: Key<'_>,
        pick: impl FnMut(Entry<'a>) -> Option<&'a T>,
    ) -> All<'a, T> {
        All::from_iter(self.view(Scope::LiveObjects).all(
            self.frame(),
            &self.run.output.results.ancestry,
            reach,
            key,
            pick,
        ))
    }

    fn view(&self, without_object: Scope) -> View {
        let scope = self.node.kind.map_or(without_object, |kind| Scope::Object { kind, index: self.index });
        View { before: self.node.position, scope }
    }

    #[inline]
    pub(crate) fn frame(&self) -> &'a Frame {
        self.run.output.frame()
    }

    pub(crate) fn place(&self) -> &'a Place {
        &self.frame().layout.places[self.node.position]
    }

    #[inline]
    pub(crate) fn cell(&self) -> &'a Cell {
        &self.row.cells[self.node.cell]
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

    #[cold]
    pub(crate) fn fault(&self, parameter: impl ToString, expected: Type, found: Option<Type>) -> Error {
        let (component, parameter) = (self.id().to_owned(), parameter.to_string());
        match found {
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
