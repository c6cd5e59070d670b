//! Connects each parameter of a component to what serves it.

use super::config::PipelineConfig;
use super::duplicates::same_results;
use super::entries::ComponentEntry;
use super::hints::{available_types_hint, describe_gap, did_you_mean, find_collection};
use super::mistake::Problem;
use crate::core::base::Type;
use crate::core::execute::{Binding, ComponentOrigin, ComponentSpec, InputAccessor, Plan};
use crate::core::results::{ArmId, Layout, ResultKey};
use crate::core::signature::{Family, Parameter, Product, Quantity, Source};

/// Wires one component, given the layout of all those before it.
pub(super) struct Wiring<'a> {
    config: &'a PipelineConfig,
    pub layout: &'a Layout,
    /// The components whose results this one can see, by position.
    earlier: &'a [ComponentEntry],
    pub entry: &'a ComponentEntry,
    later: &'a [ComponentEntry],
}

impl<'a> Wiring<'a> {
    pub fn new(config: &'a PipelineConfig, layout: &'a Layout, entries: &'a [ComponentEntry], position: usize) -> Self {
        let entry = &entries[position];
        let (earlier, later) = entries.split_at(entry.sees_before(position));
        let later = if entry.undoes.is_some() { later } else { &later[1..] };
        Self { config, layout, earlier, entry, later }
    }

    /// Returns the kind of object that the component runs for, and the binding of each parameter.
    pub fn wire(&self, problems: &mut Vec<Problem>) -> (Option<usize>, Vec<Binding>) {
        let spec = &self.entry.spec;
        let kind = self.kind(problems);
        let mut accessors = spec.input_accessors.iter().cloned();
        let mut bindings = Vec::new();
        for parameter in &spec.signature.parameters {
            let binding = self.bind(parameter, kind, &mut accessors);
            match binding.and_then(|binding| self.check_arms(parameter).map(|()| binding)) {
                Ok(binding) => bindings.push(binding),
                Err(problem) => {
                    problems.push(problem);
                    bindings.push(Binding::Dynamic);
                }
            }
        }
        // A condition searches for its value on each call, so it needs the checks but no binding.
        for tested in spec.options.conditions.iter().filter_map(|condition| condition.reads.as_ref()) {
            if tested.source == Source::Input && tested.ty != self.layout.input {
                let reason = format!("the pipeline's input is `{}`", self.layout.input);
                problems.push(Problem::InvalidCondition { method: "when_input", ty: tested.ty, reason });
            } else if let Err(problem) = self.bind(tested, kind, &mut accessors) {
                problems.push(self.blame_condition(tested.ty, problem));
            }
        }
        problems.extend(self.check_lookups(kind));
        problems.extend(same_results(&spec.signature.parameters, self.layout));
        (kind, bindings)
    }

    /// Finds the source of one parameter. `accessors` has one item for each `#[input]` that is still to be bound.
    fn bind(
        &self,
        parameter: &Parameter,
        kind: Option<usize>,
        accessors: &mut impl Iterator<Item = InputAccessor>,
    ) -> Result<Binding, Problem> {
        let is_handed_off = self.entry.spec.origin == ComponentOrigin::HandedOff;
        match parameter.source {
            Source::Input => Ok(accessors.next().map_or(Binding::Dynamic, Binding::Input)),
            Source::Current(_) | Source::Latest(_) | Source::Payload | Source::Object if is_handed_off => {
                Ok(Binding::HandedOff)
            }
            Source::Current(_) | Source::Latest(_) => self.bind_result(parameter, kind),
            Source::State => self.bind_state(parameter),
            Source::Payload => self.bind_payload(parameter),
            Source::Object => self.object_kind(parameter).map(|_| Binding::Object),
            Source::Context(_) | Source::Run { .. } => Ok(Binding::Dynamic),
        }
    }

    /// Restates a problem with the `ty` that a condition tests. The condition was wired like a parameter, but the user
    /// wrote no such parameter.
    fn blame_condition(&self, ty: Type, problem: Problem) -> Problem {
        let (method, reason) = match problem {
            Problem::NoProducer { hint, .. } => {
                let advice = match self.other_source_of(ty) {
                    _ if self.later_producer(ResultKey::Type(ty.id)).is_some() => hint,
                    Some(Source::Object) => "; it is an object, so use `when_object`".to_owned(),
                    Some(Source::Input) => "; it is the input, so use `when_input`".to_owned(),
                    Some(source) => format!(
                        "; `when_result` tests only results, so add a step that takes `{} &{ty}` and returns \
                         what to test",
                        attribute_of(source)
                    ),
                    None => hint,
                };
                ("when_result", format!("no earlier step makes that{advice}"))
            }
            Problem::SingleOfMany { producer, .. } => {
                ("when_result", format!("`{producer}` makes many, and a condition tests a single result"))
            }
            Problem::NoObjects { hint, .. } => {
                ("when_object", format!("no indexer picks such objects before it{hint}"))
            }
            other => return other,
        };
        Problem::InvalidCondition { method, ty, reason }
    }

    /// Returns the positions of the earlier steps that can make a matching result in a run that calls this component.
    pub fn producers(&self, key: ResultKey<'_>) -> Vec<usize> {
        self.layout.producers_on_path(key, self.earlier.len(), &self.entry.path)
    }

    /// Returns the positions of the earlier steps whose results can reach `parameter`.
    fn reaching_producers(&self, parameter: &Parameter) -> Vec<usize> {
        let always_yields = |at: usize| self.earlier[at].spec.always_yields();
        let producers = self.layout.reaching_producers(parameter, self.earlier.len(), &self.entry.path, always_yields);
        match self.entry.undoes {
            // An undo gets no other step's results in place of its own step's.
            Some(step) if producers.contains(&step) => vec![step],
            _ => producers,
        }
    }

    /// Returns the kinds of the objects that `parameter` takes, or for which the results that it takes are made.
    pub fn kinds_of(&self, parameter: &Parameter) -> Vec<usize> {
        match parameter.source {
            Source::Object => self.object_kind(parameter).into_iter().collect(),
            _ => self
                .reaching_producers(parameter)
                .into_iter()
                .filter_map(|at| self.layout.components[at].kind)
                .collect(),
        }
    }

    /// Returns the kind of object that the component runs for. A component runs per object if it takes an object or a
    /// single result that is made per object, or if its arm is chosen per object. An undo runs as its step does.
    fn kind(&self, problems: &mut Vec<Problem>) -> Option<usize> {
        let kind_at = |position: usize| self.layout.components[position].kind;
        let chooser = self.entry.path.last().map(|arm| self.layout.switches[arm.switch].position);
        let mut single_kinds: Vec<usize> = self.entry.undoes.or(chooser).and_then(kind_at).into_iter().collect();
        // An `All` does not make the component run per object, but must be of the same kind if something else does.
        let mut kinds_of_all = Vec::new();
        // A key only keeps calls apart, so it has no say in how many calls there are.
        let key_count = if self.entry.switch.is_some() { 0 } else { self.entry.spec.looked_up.len() };
        let reads: Vec<_> = self.entry.spec.reads().collect();
        for parameter in &reads[..reads.len() - key_count] {
            let kinds = if parameter.quantity == Quantity::Many { &mut kinds_of_all } else { &mut single_kinds };
            kinds.extend(self.kinds_of(parameter));
        }
        let kind = *single_kinds.first()?;
        let object = self.layout.object_types[kind];
        if let Some(step) = self.entry.undoes.filter(|&step| kind_at(step).is_none()) {
            problems.push(Problem::UndoPerObject { step: self.earlier[step].id.clone(), object });
        } else if let Some(&other) = single_kinds.iter().chain(&kinds_of_all).find(|&&other| other != kind) {
            problems.push(Problem::MixedObjects { first: object, second: self.layout.object_types[other] });
        }
        Some(kind)
    }

    /// Checks that a required result is made whichever arms the earlier switches choose.
    fn check_arms(&self, parameter: &Parameter) -> Result<(), Problem> {
        if parameter.quantity != Quantity::One {
            return Ok(());
        }
        self.arm_without(parameter)
            .map_or(Ok(()), |reason| Err(Problem::NotInEveryArm { parameter: parameter.to_string(), reason }))
    }

    /// Says which way through the earlier switches does not make the `#[current]` result that `parameter` takes.
    pub fn arm_without(&self, parameter: &Parameter) -> Option<String> {
        let (_, key) = parameter.search().filter(|_| matches!(parameter.source, Source::Current(_)))?;
        let producers = self.producers(key);
        // A `when_result` that tests the results of the same steps skips the component in the runs that have none.
        let mut tested = self.entry.spec.options.conditions.iter().filter_map(|condition| condition.reads);
        if tested.any(|tested| tested.source == Source::Current(None) && tested.ty == parameter.ty)
            && self.producers(ResultKey::Type(parameter.ty.id)) == producers
        {
            return None;
        }
        find_missing_arm(self.layout, &self.entry.path, &producers, key, &|at| &self.earlier[at].spec, self.earlier)
    }

    /// Binds a `#[current]` or `#[latest]` parameter of a component that runs for objects of `kind`.
    fn bind_result(&self, parameter: &Parameter, kind: Option<usize>) -> Result<Binding, Problem> {
        let Some((_, key)) = parameter.search() else { return Ok(Binding::Dynamic) };
        let producers = self.producers(key);
        let products =
            |at: usize| self.layout.components[at].products.iter().filter(move |product| key.matches(product));
        let id = |at: usize| self.earlier[at].id.clone();

        if let ResultKey::Name(_) = key {
            for &at in &producers {
                if let Some(found) = products(at).map(|product| product.ty).find(|&ty| ty != parameter.ty) {
                    return Err(Problem::NameHasOtherType {
                        parameter: parameter.to_string(),
                        producer: id(at),
                        found,
                    });
                }
            }
        }
        if producers.is_empty()
            && let Some(hint) = self.misspelt_name_hint(parameter)
        {
            return Err(Problem::NoProducer { parameter: parameter.to_string(), hint });
        }
        if parameter.quantity == Quantity::Many && producers.is_empty() {
            self.check_no_collection(parameter)?;
        }
        if let Some(at) = self.producer_of_many(parameter) {
            return Err(Problem::SingleOfMany { parameter: parameter.to_string(), producer: id(at), ty: parameter.ty });
        }
        let last_producer = producers.last().copied();
        match last_producer.map(|at| &self.layout.components[at]) {
            // An undo must never get the result of another step in place of its own step's.
            Some(_) if last_producer == self.entry.undoes => Ok(Binding::Undone),
            Some(component) if component.nested => Ok(Binding::Dynamic),
            Some(component) if parameter.quantity == Quantity::Many || component.products.len() > 1 => {
                Ok(Binding::Dynamic)
            }
            Some(component) if component.kind == kind => Ok(Binding::OwnCell(component.column)),
            Some(component) => Ok(Binding::RunCell(component.column)),
            None if matches!((parameter.source, parameter.quantity), (Source::Current(_), Quantity::One)) => {
                let hint = self.producer_hint(parameter, key).unwrap_or_default();
                Err(Problem::NoProducer { parameter: parameter.to_string(), hint })
            }
            None => Ok(Binding::Dynamic),
        }
    }

    /// An `All<T>` needs no producer, but one that follows a step that makes a `Vec<T>` was meant to get its items.
    fn check_no_collection(&self, parameter: &Parameter) -> Result<(), Problem> {
        if !matches!(parameter.source, Source::Current(None) | Source::Latest(None)) {
            return Ok(());
        }
        match find_collection(self.layout, self.earlier.len(), parameter.ty) {
            Some((producer, collection)) => Err(Problem::AllOfCollection {
                parameter: parameter.to_string(),
                producer: producer.id.to_string(),
                ty: parameter.ty,
                collection,
            }),
            None => Ok(()),
        }
    }

    /// Returns the position of a step that gives many results to `parameter`, if that takes a single one.
    pub fn producer_of_many(&self, parameter: &Parameter) -> Option<usize> {
        let (_, key) = parameter.search().filter(|_| parameter.quantity != Quantity::Many)?;
        self.reaching_producers(parameter).into_iter().find(|&at| {
            let product = self.layout.components[at].products.iter().rfind(|product| key.matches(product));
            product.is_some_and(|product| product.quantity == Quantity::Many)
        })
    }

    /// Returns a hint if the parameter's name is nearly that of a result of its type. That counts as a typo even in an
    /// optional parameter, which otherwise needs no producer so that a component can serve several pipelines.
    fn misspelt_name_hint(&self, parameter: &Parameter) -> Option<String> {
        let Source::Current(Some(name)) = parameter.source else { return None };
        let products = self.earlier.iter().flat_map(|step| &step.spec.signature.products);
        let names = products.filter(|product| product.ty == parameter.ty).filter_map(|product| product.name.as_deref());
        did_you_mean(name, names.filter(|_| name.len() > 3))
    }

    /// Guesses what the user meant by a parameter that no earlier step serves.
    fn producer_hint(&self, parameter: &Parameter, key: ResultKey<'_>) -> Option<String> {
        if let Some(hint) = self.unreachable_producer_hint(key) {
            return Some(hint);
        }
        if let ResultKey::Name(name) = key {
            let products = step_products(self.earlier).chain(step_products(self.later));
            return did_you_mean(name, products.filter_map(|(_, product)| product.name.as_deref()));
        }
        if let Some(source) = self.other_source_of(parameter.ty) {
            return Some(format!("; did you mean `{}`?", attribute_of(source)));
        }
        // A step may make something like the wanted type, such as a `Vec` of it or its namesake from another module.
        let wanted = parameter.ty.to_string();
        let (step, similar) =
            step_products(self.earlier).find(|(_, product)| product.ty.to_string().contains(&wanted))?;
        Some(format!("; `{}` makes `{:#}`", step.id, similar.ty))
    }

    /// Returns a hint if a matching result is made in another arm, or later.
    pub fn unreachable_producer_hint(&self, key: ResultKey<'_>) -> Option<String> {
        if let Some(&at) = self.layout.producers(key, self.earlier.len()).last() {
            return Some(format!("; `{}` does, but in another arm", self.earlier[at].id));
        }
        self.later_producer(key).map(|step| format!("; `{}` does, but comes later ({})", step.id, step.added_at))
    }

    /// Returns the first later step that makes a matching result.
    fn later_producer(&self, key: ResultKey<'_>) -> Option<&'a ComponentEntry> {
        let (step, _) = step_products(self.later).find(|(_, product)| key.matches(product))?;
        Some(step)
    }

    /// Returns where the pipeline has a value of this type that is not a result.
    fn other_source_of(&self, ty: Type) -> Option<Source> {
        if ty == self.layout.input {
            Some(Source::Input)
        } else if Some(ty) == self.layout.payload_type() {
            Some(Source::Payload)
        } else if self.layout.object_types.contains(&ty) {
            Some(Source::Object)
        } else if self.config.states.iter().any(|state| state.ty == ty) {
            Some(Source::State)
        } else {
            None
        }
    }

    fn bind_state(&self, parameter: &Parameter) -> Result<Binding, Problem> {
        match self.config.states.iter().find(|state| state.ty == parameter.ty) {
            Some(state) => Ok(Binding::State(state.value.clone())),
            None => {
                let hint = available_types_hint(self.config.states.iter().map(|state| &state.ty));
                Err(Problem::NoState { parameter: parameter.to_string(), hint })
            }
        }
    }

    fn bind_payload(&self, parameter: &Parameter) -> Result<Binding, Problem> {
        let reason = match (self.layout.initializer(), self.layout.payload_type()) {
            (Some(component), Some(ty)) if ty == parameter.ty => return Ok(Binding::RunCell(component.column)),
            (Some(component), Some(ty)) => format!("`{}` makes a `{ty:#}`", component.id),
            _ => "no initializer runs before it".to_owned(),
        };
        Err(Problem::NoPayload { parameter: parameter.to_string(), reason })
    }

    /// Returns the kind of the objects that an `#[object]` parameter takes.
    pub fn object_kind(&self, parameter: &Parameter) -> Result<usize, Problem> {
        let is_indexed = self.entry.spec.signature.family != Family::Initializer;
        let position = self.entry.undoes.unwrap_or(self.earlier.len());
        let too_late = self.config.for_each.iter().find(|entry| entry.ty == parameter.ty && entry.before > position);
        let hint = match self.layout.kind_of(parameter.ty).filter(|_| is_indexed) {
            Some(kind) if too_late.is_none() => return Ok(kind),
            _ if !is_indexed => String::new(),
            _ => match too_late {
                Some(entry) => format!("; `for_each` does, but comes later ({})", entry.added_at),
                None if !self.producers(ResultKey::Type(parameter.ty.id)).is_empty() => {
                    format!("; `.for_each::<{}>()` turns the results of that type into objects", parameter.ty)
                }
                None => available_types_hint(&self.layout.object_types),
            },
        };
        Err(Problem::NoObjects { parameter: parameter.to_string(), hint })
    }
}

/// Says which way through the switches, also those of nested pipelines, passes none of the `producers` although the
/// arms in `path` are chosen. `entries` serves to say where an arm is written, and is empty for a built pipeline.
fn find_missing_arm<'a>(
    layout: &Layout,
    path: &[ArmId],
    producers: &[usize],
    key: ResultKey<'_>,
    spec_at: &dyn Fn(usize) -> &'a ComponentSpec,
    entries: &[ComponentEntry],
) -> Option<String> {
    let mut certain = Vec::new();
    let mut nested_gap = None;
    for &at in producers {
        let gap = spec_at(at).nested_pipeline().and_then(|inner| {
            let Plan { layout, nodes, .. } = inner.plan();
            find_missing_arm(layout, &[], layout.producers(key, usize::MAX), key, &|at| &nodes[at].spec, &[])
        });
        match gap {
            Some(gap) => nested_gap = Some(format!("in the pipeline `{}`, {gap}", layout.components[at].id)),
            None => certain.push(at),
        }
    }
    let gap = layout.check_coverage(path, &certain).err()?;
    nested_gap.or_else(|| describe_gap(&gap, layout, entries))
}

/// Lists each product of the steps among `entries`, with its step.
fn step_products(entries: &[ComponentEntry]) -> impl Iterator<Item = (&ComponentEntry, &Product)> {
    let steps = entries.iter().filter(|entry| entry.spec.signature.family == Family::Step);
    steps.flat_map(|step| step.spec.signature.products.iter().map(move |product| (step, product)))
}

/// Spells the attribute for a source that [`Wiring::other_source_of`] returned.
fn attribute_of(source: Source) -> &'static str {
    match source {
        Source::Payload => "#[payload]",
        Source::Object => "#[object]",
        Source::State => "#[state]",
        _ => "#[input]",
    }
}
