//! The builders for parts of a pipeline: a `concurrently` group, a switch and one of its arms.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::entries::{ComponentEntry, SwitchEntry};
use crate::core::base::{Location, Type};
use crate::core::component::IntoComponent;
use crate::core::component::argument::types::Accepts;
use crate::core::execute::{Call, ComponentBody, ComponentOrigin, ComponentSpec, Invoke, Returns, SyncBody};
use crate::core::results::{ArmId, ContextValue, Error};
use crate::core::signature::family::{IsSink, IsStep};
use crate::core::signature::shape::One;
use crate::core::signature::{Family, Outcome, Signature};

/// The components of a pipeline so far. The builders pass it into each other, so that groups and switches are numbered
/// throughout the pipeline.
#[derive(Default)]
pub(super) struct ComponentList {
    pub entries: Vec<ComponentEntry>,
    group_count: usize,
    switch_count: usize,
    /// The arms that enclose the components that are added now.
    path: Vec<ArmId>,
}

impl ComponentList {
    pub fn push(&mut self, entry: ComponentEntry) {
        self.entries.push(ComponentEntry { path: self.path.clone(), ..entry });
    }

    pub fn push_group<I>(&mut self, steps: impl FnOnce(Group<I>) -> Group<I>) {
        let Group { entries, .. } = steps(Group { entries: Vec::new(), input: PhantomData });
        for entry in entries {
            self.push(ComponentEntry { group: Some(self.group_count), ..entry });
        }
        self.group_count += 1;
    }

    /// Adds a switch: the step that chooses, and after it the components of each arm.
    #[track_caller]
    pub fn with_switch<I>(mut self, arms: impl FnOnce(Switch<I>) -> Switch<I>) -> Self {
        let number = self.switch_count;
        let start = self.entries.len();
        self.switch_count += 1;
        let empty = Switch {
            list: self,
            number,
            id: None,
            former_ids: Vec::new(),
            entry: SwitchEntry::default(),
            cases: Vec::new(),
            input: PhantomData,
        };
        let Switch { mut list, id, former_ids, entry, cases, .. } = arms(empty);

        let signature = Signature {
            id: "switch".into(),
            family: Family::Step,
            is_async: false,
            parameters: Vec::new(),
            products: Vec::new(),
            location: Location::caller(),
        };
        let chooser = ArmChooser { cases, otherwise: entry.otherwise.first().copied() };
        let body = ComponentBody::Sync(SyncBody::Object(Arc::new(chooser)));
        let mut spec = ComponentSpec::new(signature, body, Returns::of::<One<usize>>(), ComponentOrigin::Switch);
        spec.options.id = id;
        spec.options.resume.former_ids = former_ids;
        let path = list.path.clone();
        list.entries.insert(start, ComponentEntry { switch: Some(entry), path, ..ComponentEntry::new(spec, |_| {}) });
        list
    }
}

/// The steps of one [`concurrently`](crate::Builder::concurrently).
#[must_use = "return the group from the closure"]
pub struct Group<I> {
    entries: Vec<ComponentEntry>,
    input: PhantomData<fn(I)>,
}

impl<I> Group<I> {
    /// Adds a step.
    #[track_caller]
    pub fn step<M, C: IntoComponent<M, Family: IsStep, Arguments: Accepts<I>>>(mut self, step: C) -> Self {
        self.entries.push(ComponentEntry::new(step.into_component().spec, C::Arguments::input_accessors));
        self
    }
}

/// A case's test with its type erased, and the number of its arm.
type Case = (Box<dyn Fn(&Call<'_>) -> bool + Send + Sync>, usize);

/// The arms of one [`switch`](crate::Builder::switch).
#[must_use = "return the switch from the closure"]
pub struct Switch<I> {
    list: ComponentList,
    number: usize,
    id: Option<Cow<'static, str>>,
    former_ids: Vec<Cow<'static, str>>,
    entry: SwitchEntry,
    cases: Vec<Case>,
    input: PhantomData<fn(I)>,
}

impl<I> Switch<I> {
    /// Adds an arm that runs if `test` holds and that of no earlier case does.
    ///
    /// The test's parameter is found by its type: it is the object, the newest result, the payload or the input. If the
    /// run has no such value, the case does not match. A test of an object, or of a result that is made for each
    /// object, makes the switch choose an arm for each object.
    #[track_caller]
    pub fn case<T: ContextValue + ?Sized>(
        mut self,
        test: impl Fn(&T) -> bool + Send + Sync + 'static,
        steps: impl FnOnce(Arm<I>) -> Arm<I>,
    ) -> Self {
        self.cases.push((Box::new(move |call| call.look_up().is_some_and(&test)), self.entry.arms.len()));
        self.tests(T::STORED).with_arm(steps)
    }

    /// Adds the arm that runs if no case matches. Without one, the run then goes on after the switch.
    #[track_caller]
    pub fn otherwise(mut self, steps: impl FnOnce(Arm<I>) -> Arm<I>) -> Self {
        self.entry.otherwise.push(self.entry.arms.len());
        self.with_arm(steps)
    }

    /// Sets the id that messages, spans and metrics use for the choice of an arm. The default is `switch`.
    pub fn with_id(self, id: impl Into<Cow<'static, str>>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Names an id that the switch had before, as [`IntoComponent::formerly`] does for a component.
    pub fn formerly(mut self, id: impl Into<Cow<'static, str>>) -> Self {
        self.former_ids.push(id.into());
        self
    }

    fn tests(mut self, ty: Type) -> Self {
        if !self.entry.tested_types.contains(&ty) {
            self.entry.tested_types.push(ty);
        }
        self
    }

    #[track_caller]
    fn with_arm(mut self, steps: impl FnOnce(Arm<I>) -> Arm<I>) -> Self {
        self.list.path.push(ArmId { switch: self.number, index: self.entry.arms.len() });
        self.entry.arms.push(Location::caller());
        let Arm { mut list, .. } = steps(Arm { list: self.list, input: PhantomData });
        list.path.pop();
        Self { list, ..self }
    }
}

/// The components of one arm of a [`Switch`].
#[must_use = "return the arm from the closure"]
pub struct Arm<I> {
    list: ComponentList,
    input: PhantomData<fn(I)>,
}

impl<I> Arm<I> {
    /// Adds a step.
    #[track_caller]
    pub fn step<M, C: IntoComponent<M, Family: IsStep, Arguments: Accepts<I>>>(mut self, step: C) -> Self {
        self.list.push(ComponentEntry::new(step.into_component().spec, C::Arguments::input_accessors));
        self
    }

    /// Adds a sink. It runs among the pipeline's other sinks, if this arm was chosen.
    #[track_caller]
    pub fn sink<M, C: IntoComponent<M, Family: IsSink, Arguments: Accepts<I>>>(mut self, sink: C) -> Self {
        self.list.push(ComponentEntry::new(sink.into_component().spec, C::Arguments::input_accessors));
        self
    }

    /// Adds steps that overlap, as [`Builder::concurrently`](crate::Builder::concurrently) does.
    pub fn concurrently(mut self, steps: impl FnOnce(Group<I>) -> Group<I>) -> Self {
        self.list.push_group(steps);
        self
    }

    /// Adds a switch inside this arm.
    #[track_caller]
    pub fn switch(self, arms: impl FnOnce(Switch<I>) -> Switch<I>) -> Self {
        Self { list: self.list.with_switch(arms), ..self }
    }
}

/// The function of the step that chooses an arm. It stores the arm's number, or nothing if no arm is to run.
struct ArmChooser {
    cases: Vec<Case>,
    otherwise: Option<usize>,
}

impl Invoke for ArmChooser {
    fn invoke(&self, call: &Call<'_>) -> Result<Outcome, Error> {
        let matching = self.cases.iter().find(|(test, _)| test(call));
        if let Some(arm) = matching.map(|&(_, arm)| arm).or(self.otherwise) {
            call.cell().adopt(&mut Some(arm));
        }
        Ok(Outcome::empty())
    }
}

impl<I> fmt::Debug for Switch<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Switch").field("arms", &self.entry.arms.len()).finish_non_exhaustive()
    }
}

impl<I> fmt::Debug for Arm<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arm").finish_non_exhaustive()
    }
}
