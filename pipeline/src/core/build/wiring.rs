//! Connects each parameter of a component to what serves it.

use std::any::type_name;
use std::collections::{BTreeSet, HashSet, VecDeque};
use std::sync::Arc;

use super::config::StateEntry;
use super::duplicates::same_results;
use super::entries::ComponentEntry;
use super::mistake::{Problem, did_you_mean};
use crate::core::base::{Type, join_with_commas};
use crate::core::execute::{Binding, ComponentOrigin, InputAccessor};
use crate::core::results::{ComponentLayout, Layout, ResultKey};
use crate::core::signature::{Family, Parameter, Product, Quantity, Source};

/// Wires one component, given the layout of all those before it.
pub(super) struct Wiring<'a> {
    pub layout: &'a Layout,
    pub states: &'a [StateEntry],
    pub earlier: &'a [ComponentEntry],
    pub entry: &'a ComponentEntry,
    pub later: &'a [ComponentEntry],
    pub problems: Vec<Problem>,
}

impl<'a> Wiring<'a> {
    /// Returns the kind of object that the component runs for, and the binding of each parameter. Problems are added to
    /// `self.problems`.
    pub fn wire(&mut self) -> (Option<usize>, Vec<Binding>) {
        let spec = &self.entry.spec;
        let kind = self.kind();
        let mut accessors = spec.input_accessors.iter().cloned();
        let mut bindings = Vec::new();
        for parameter in &spec.signature.parameters {
            match self.bind(parameter, kind, &mut accessors) {
                Ok(binding) => bindings.push(binding),
                Err(problem) => {
                    self.problems.push(problem);
                    bindings.push(Binding::Dynamic);
                }
            }
        }
        // A condition searches for its value on each call, so it needs the checks but no binding.
        for tested in spec.options.conditions.iter().filter_map(|condition| condition.reads.as_ref()) {
            if let Err(problem) = self.bind(tested, kind, &mut accessors) {
                self.problems.push(self.blame_condition(tested.ty, problem));
            }
        }
        self.problems.extend(same_results(&spec.signature.parameters, self.layout));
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

    /// Returns the positions of the earlier steps whose results can reach `parameter`.
    fn reaching_producers(&self, parameter: &Parameter) -> &'a [usize] {
        self.layout.reaching_producers(parameter, self.earlier.len(), |at| self.earlier[at].spec.always_yields())
    }

    /// Returns the kind of object that the component runs for. A component runs per object if it takes an object, or a
    /// single result that is made per object.
    fn kind(&mut self) -> Option<usize> {
        // An `All` does not make the component run per object, but must be of the same kind if something else does.
        let mut single_kinds = Vec::new();
        let mut kinds_of_all = Vec::new();
        for parameter in self.entry.spec.reads() {
            let made_for = self.reaching_producers(parameter).iter().filter_map(|&at| self.layout.components[at].kind);
            match (parameter.source, parameter.quantity) {
                (Source::Object, _) => single_kinds.extend(self.object_kind(parameter).ok()),
                (_, Quantity::Many) => kinds_of_all.extend(made_for),
                _ => single_kinds.extend(made_for),
            }
        }
        let kind = *single_kinds.first()?;
        if let Some(&other) = single_kinds.iter().chain(&kinds_of_all).find(|&&other| other != kind) {
            self.problems.push(Problem::MixedObjects {
                first: self.layout.object_types[kind],
                second: self.layout.object_types[other],
            });
        }
        Some(kind)
    }

    /// Binds a `#[current]` or `#[latest]` parameter of a component that runs for objects of `kind`.
    fn bind_result(&self, parameter: &Parameter, kind: Option<usize>) -> Result<Binding, Problem> {
        let Some((_, key)) = parameter.search() else { return Ok(Binding::Dynamic) };
        let producers = self.layout.producers(key, self.earlier.len());
        let products =
            |at: usize| self.layout.components[at].products.iter().filter(move |product| key.matches(product));
        let id = |at: usize| self.earlier[at].id.clone();

        if let ResultKey::Name(_) = key {
            for &at in producers {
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
        if parameter.quantity == Quantity::Many {
            if producers.is_empty() {
                self.check_no_collection(parameter)?;
            }
            return Ok(Binding::Dynamic);
        }
        for &at in self.reaching_producers(parameter) {
            if products(at).next_back().is_some_and(|product| product.quantity == Quantity::Many) {
                return Err(Problem::SingleOfMany {
                    parameter: parameter.to_string(),
                    producer: id(at),
                    ty: parameter.ty,
                });
            }
        }
        match producers.last().map(|&at| &self.layout.components[at]) {
            Some(ComponentLayout { nested: true, .. }) => Ok(Binding::Dynamic),
            Some(component) if component.kind == kind => Ok(Binding::OwnCell(component.cell)),
            Some(component) => Ok(Binding::RunCell(component.cell)),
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
        for &at in self.layout.producers(ResultKey::Any, self.earlier.len()) {
            let component = &self.layout.components[at];
            if let Some(product) = component.products.iter().find(|product| is_collection_of(product.ty, parameter.ty))
            {
                return Err(Problem::AllOfCollection {
                    parameter: parameter.to_string(),
                    producer: component.id.to_string(),
                    ty: parameter.ty,
                    collection: product.ty,
                });
            }
        }
        Ok(())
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
        if let Some(step) = self.later_producer(key) {
            return Some(format!("; `{}` does, but comes later ({})", step.id, step.added_at));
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
        } else if self.states.iter().any(|state| state.ty == ty) {
            Some(Source::State)
        } else {
            None
        }
    }

    fn bind_state(&self, parameter: &Parameter) -> Result<Binding, Problem> {
        match self.states.iter().find(|state| state.ty == parameter.ty) {
            Some(state) => Ok(Binding::State(state.value.clone())),
            None => {
                let hint = available_types_hint(self.states.iter().map(|state| &state.ty));
                Err(Problem::NoState { parameter: parameter.to_string(), hint })
            }
        }
    }

    fn bind_payload(&self, parameter: &Parameter) -> Result<Binding, Problem> {
        let reason = match (self.layout.initializer(), self.layout.payload_type()) {
            (Some(component), Some(ty)) if ty == parameter.ty => return Ok(Binding::RunCell(component.cell)),
            (Some(component), Some(ty)) => format!("`{}` makes a `{ty:#}`", component.id),
            _ => "no initializer runs before it".to_owned(),
        };
        Err(Problem::NoPayload { parameter: parameter.to_string(), reason })
    }

    /// Returns the kind of the objects that an `#[object]` parameter takes.
    fn object_kind(&self, parameter: &Parameter) -> Result<usize, Problem> {
        let is_indexed = self.entry.spec.signature.family != Family::Initializer;
        let object_types = if is_indexed { &self.layout.object_types[..] } else { &[] };
        let kind = object_types.iter().position(|&ty| ty == parameter.ty);
        kind.ok_or_else(|| Problem::NoObjects {
            parameter: parameter.to_string(),
            hint: available_types_hint(object_types),
        })
    }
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

/// Returns whether `collection` is an array or a standard collection of `item`. Types are erased here, so their names
/// must tell.
fn is_collection_of(collection: Type, item: Type) -> bool {
    struct Placeholder;
    let patterns = [
        type_name::<Vec<Placeholder>>(),
        type_name::<VecDeque<Placeholder>>(),
        type_name::<HashSet<Placeholder>>(),
        type_name::<BTreeSet<Placeholder>>(),
        type_name::<Box<[Placeholder]>>(),
        type_name::<Arc<[Placeholder]>>(),
    ];
    let collection = collection.full_name();
    let item = item.full_name();
    collection.starts_with(&format!("[{item};"))
        || patterns.iter().any(|pattern| pattern.replace(type_name::<Placeholder>(), item) == collection)
}

/// Returns a hint that lists the types, or an empty one if there are none.
fn available_types_hint<'a>(types: impl IntoIterator<Item = &'a Type>) -> String {
    let types = join_with_commas(types.into_iter().map(|ty| format!("`{ty}`")));
    if types.is_empty() { types } else { format!("; the pipeline has {types}") }
}
