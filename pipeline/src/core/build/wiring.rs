//! Connects each parameter of a component to what serves it.

use std::any::type_name;
use std::collections::{BTreeSet, HashSet, VecDeque};
use std::sync::Arc;

use super::mistake::did_you_mean;
use super::roster::Entrant;
use super::{Problem, duplicates};
use crate::core::argument::Binding;
use crate::core::component::Origin;
use crate::core::listed;
use crate::core::results::{AnyValue, Key, Layout, Place};
use crate::{Family, Parameter, Quantity, Source, Type};

/// Wires one component, given the layout of all those before it.
pub(super) struct Wiring<'a> {
    pub layout: &'a Layout,
    pub states: &'a [(Type, Arc<AnyValue>)],
    pub earlier: &'a [Entrant],
    pub entrant: &'a Entrant,
    pub later: &'a [Entrant],
    pub problems: Vec<Problem>,
}

impl<'a> Wiring<'a> {
    /// The kind of object that the component runs for, and the binding of each parameter.
    pub fn wire(&mut self) -> (Option<usize>, Vec<Binding>) {
        let spec = &self.entrant.spec;
        let kind = self.kind();
        let mut lenses = spec.lenses.iter().cloned();
        let mut bindings = Vec::from_iter(spec.reads().map(|parameter| {
            let bound = match parameter.source {
                Source::Input => Ok(lenses.next().map_or(Binding::Dynamic, Binding::Input)),
                Source::Current(_) | Source::Latest(_) | Source::Payload | Source::Object
                    if spec.origin == Origin::HandedOff =>
                {
                    Ok(Binding::Given)
                }
                Source::Current(_) | Source::Latest(_) => self.results(parameter, kind),
                Source::State => self.state(parameter),
                Source::Payload => self.payload(parameter),
                Source::Object => self.object(parameter).map(|_| Binding::Object),
                Source::Context(_) | Source::Run { .. } => Ok(Binding::Dynamic),
            };
            bound.unwrap_or_else(|problem| {
                self.problems.push(problem);
                Binding::Dynamic
            })
        }));
        bindings.truncate(spec.signature.parameters.len());
        self.problems.extend(duplicates::same_results(&spec.signature.parameters, self.layout));
        (kind, bindings)
    }

    /// It runs per object if it takes an object, or a single result that is made per object.
    fn kind(&mut self) -> Option<usize> {
        let mut kinds = Vec::new();
        let mut kinds_of_all = Vec::new();
        for parameter in self.entrant.spec.reads() {
            let made_for =
                self.layout.feeders(parameter, self.earlier.len(), |at| self.earlier[at].spec.always_yields());
            let made_for = made_for.iter().filter_map(|&at| self.layout.places[at].kind);
            match (parameter.source, parameter.quantity) {
                (Source::Object, _) => kinds.extend(self.object(parameter).ok()),
                (_, Quantity::Many) => kinds_of_all.extend(made_for),
                _ => kinds.extend(made_for),
            }
        }
        let kind = *kinds.first()?;
        if let Some(&other) = kinds.iter().chain(&kinds_of_all).find(|&&other| other != kind) {
            self.problems
                .push(Problem::MixedObjects { first: self.layout.kinds[kind], second: self.layout.kinds[other] });
        }
        Some(kind)
    }

    fn results(&self, parameter: &Parameter, kind: Option<usize>) -> Result<Binding, Problem> {
        let Some((_, key)) = parameter.search() else { return Ok(Binding::Dynamic) };
        let producers = self.layout.producers(key, self.earlier.len());
        let products = |at: usize| self.layout.places[at].products.iter().filter(move |product| key.matches(product));
        let id = |at: usize| self.earlier[at].id.clone();

        if let Key::Name(_) = key {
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
            && let Some(hint) = self.misspelt(parameter)
        {
            return Err(Problem::NoProducer { parameter: parameter.to_string(), hint });
        }
        if parameter.quantity == Quantity::Many {
            if producers.is_empty() {
                self.check_no_collection(parameter)?;
            }
            return Ok(Binding::Dynamic);
        }
        for &at in self.layout.feeders(parameter, self.earlier.len(), |at| self.earlier[at].spec.always_yields()) {
            if products(at).next_back().is_some_and(|product| product.quantity == Quantity::Many) {
                return Err(Problem::SingleOfMany {
                    parameter: parameter.to_string(),
                    producer: id(at),
                    ty: parameter.ty,
                });
            }
        }
        match producers.last().map(|&at| &self.layout.places[at]) {
            Some(Place { nested: true, .. }) => Ok(Binding::Dynamic),
            Some(place) if place.kind == kind => Ok(Binding::OwnCell(place.cell)),
            Some(place) => Ok(Binding::RunCell(place.cell)),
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
        for &at in self.layout.producers(Key::Any, self.earlier.len()) {
            let place = &self.layout.places[at];
            if let Some(product) = place.products.iter().find(|product| is_collection_of(product.ty, parameter.ty)) {
                return Err(Problem::AllOfCollection {
                    parameter: parameter.to_string(),
                    producer: place.id.to_string(),
                    ty: parameter.ty,
                    collection: product.ty,
                });
            }
        }
        Ok(())
    }

    /// An optional argument needs no producer, so that a component can serve several pipelines. But a name that is
    /// nearly that of a result of its type is a slip.
    fn misspelt(&self, parameter: &Parameter) -> Option<String> {
        let Source::Current(Some(name)) = parameter.source else { return None };
        let products = self.earlier.iter().flat_map(|step| &step.spec.signature.products);
        let names = products.filter(|product| product.ty == parameter.ty).filter_map(|product| product.name.as_deref());
        did_you_mean(name, names.filter(|_| name.len() > 3))
    }

    fn producer_hint(&self, parameter: &Parameter, key: Key<'_>) -> Option<String> {
        let made_by = |entrants: &'a [Entrant]| {
            let steps = entrants.iter().filter(|entrant| entrant.spec.signature.family == Family::Step);
            steps.flat_map(|step| step.spec.signature.products.iter().map(move |product| (step, product)))
        };
        if let Some((step, _)) = made_by(self.later).find(|(_, product)| key.matches(product)) {
            return Some(format!("; `{}` does, but comes later ({})", step.id, step.added_at));
        }
        if let Key::Name(name) = key {
            let products = made_by(self.earlier).chain(made_by(self.later));
            return did_you_mean(name, products.filter_map(|(_, product)| product.name.as_deref()));
        }
        let source = match parameter.ty {
            ty if ty == self.layout.input => Some("#[input]"),
            ty if Some(ty) == self.layout.payload_type() => Some("#[payload]"),
            ty if self.layout.kinds.contains(&ty) => Some("#[object]"),
            ty if self.states.iter().any(|(state, _)| *state == ty) => Some("#[state]"),
            _ => None,
        };
        source.map(|source| format!("; did you mean `{source}`?")).or_else(|| {
            let wanted = parameter.ty.to_string();
            let (step, like) = made_by(self.earlier).find(|(_, product)| product.ty.to_string().contains(&wanted))?;
            Some(format!("; `{}` makes `{:#}`", step.id, like.ty))
        })
    }

    fn state(&self, parameter: &Parameter) -> Result<Binding, Problem> {
        let state = self.states.iter().find(|(ty, _)| *ty == parameter.ty);
        state.map(|(_, state)| Binding::State(state.clone())).ok_or_else(|| Problem::NoState {
            parameter: parameter.to_string(),
            hint: there_are(self.states.iter().map(|(ty, _)| ty)),
        })
    }

    fn payload(&self, parameter: &Parameter) -> Result<Binding, Problem> {
        let reason = match (self.layout.initializer(), self.layout.payload_type()) {
            (Some(place), Some(ty)) if ty == parameter.ty => return Ok(Binding::RunCell(place.cell)),
            (Some(place), Some(ty)) => format!("`{}` makes a `{ty:#}`", place.id),
            _ => "no initializer runs before it".to_owned(),
        };
        Err(Problem::NoPayload { parameter: parameter.to_string(), reason })
    }

    fn object(&self, parameter: &Parameter) -> Result<usize, Problem> {
        let is_indexed = self.entrant.spec.signature.family != Family::Initializer;
        let kinds = if is_indexed { &self.layout.kinds[..] } else { &[] };
        let kind = kinds.iter().position(|&ty| ty == parameter.ty);
        kind.ok_or_else(|| Problem::NoObjects { parameter: parameter.to_string(), hint: there_are(kinds) })
    }
}

/// Whether `collection` is an array or a standard collection of `item`. Types are erased here, so their names must tell.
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
    let (collection, item) = (collection.full_name(), item.full_name());
    collection.starts_with(&format!("[{item};"))
        || patterns.iter().any(|pattern| pattern.replace(type_name::<Placeholder>(), item) == collection)
}

fn there_are<'a>(types: impl IntoIterator<Item = &'a Type>) -> String {
    let types = listed(types.into_iter().map(|ty| format!("`{ty}`")));
    if types.is_empty() { types } else { format!("; the pipeline has {types}") }
}
