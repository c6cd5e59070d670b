//! Says where each component of a pipeline keeps its results, and which components make which results.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::slot::NewSlot;
use crate::core::base::Type;
use crate::core::lineage::UidGenerator;
use crate::core::signature::{Family, Parameter, Product, Quantity, Source};

/// The shape of a pipeline's frames. It is fixed by `build()` and holds no component's function, so an
/// [`Output`](crate::Output) that outlives its pipeline keeps no component alive.
pub(crate) struct Layout {
    /// The pipeline's name.
    pub name: Arc<str>,
    pub uids: UidGenerator,
    pub input: Type,
    /// Makes the slot for a run's input.
    pub new_input: NewSlot,
    /// The types of the objects. An index into this is a *kind*.
    pub object_types: Vec<Type>,
    /// The components, in running order. An index into this is a *position*.
    pub components: Vec<ComponentLayout>,
    /// The positions of the steps that make results. The two maps hold the same, by the results' type and name.
    producers: Vec<usize>,
    by_type: BTreeMap<TypeId, Vec<usize>>,
    by_name: BTreeMap<String, Vec<usize>>,
}

/// Where one component keeps its results.
pub(crate) struct ComponentLayout {
    pub id: Arc<str>,
    pub family: Family,
    /// The kind of object that the component runs for; `None` if it runs once.
    pub kind: Option<usize>,
    /// The index of the component's cell in the rows of that kind.
    pub cell: usize,
    pub new_slot: NewSlot,
    pub products: Vec<Product>,
    /// Whether the slot holds the frame of a nested pipeline's run.
    pub nested: bool,
}

/// Which results a search is for.
#[derive(Clone, Copy)]
pub(crate) enum ResultKey<'a> {
    Any,
    Type(TypeId),
    Name(&'a str),
}

impl ResultKey<'_> {
    pub fn matches(self, product: &Product) -> bool {
        match self {
            Self::Any => true,
            Self::Type(id) => product.ty.id == id,
            Self::Name(name) => product.name.as_deref() == Some(name),
        }
    }
}

impl Layout {
    pub fn new(name: Arc<str>, uids: UidGenerator, input: Type, new_input: NewSlot, object_types: Vec<Type>) -> Self {
        Self {
            name,
            uids,
            input,
            new_input,
            object_types,
            components: Vec::new(),
            producers: Vec::new(),
            by_type: BTreeMap::new(),
            by_name: BTreeMap::new(),
        }
    }

    /// Adds the next component in running order.
    pub fn push(&mut self, component: ComponentLayout) {
        let position = self.components.len();
        let add = |positions: &mut Vec<usize>| {
            if positions.last() != Some(&position) {
                positions.push(position);
            }
        };
        // An initializer's product is the payload, which is not a result.
        let results = if component.family == Family::Step { &component.products[..] } else { &[] };
        for product in results {
            add(&mut self.producers);
            add(self.by_type.entry(product.ty.id).or_default());
            if let Some(name) = &product.name {
                add(self.by_name.entry(name.to_string()).or_default());
            }
        }
        self.components.push(component);
    }

    /// Returns the positions of the steps before `before` that can make a matching result, in order.
    pub fn producers(&self, key: ResultKey<'_>, before: usize) -> &[usize] {
        let all = match key {
            ResultKey::Any => Some(&self.producers),
            ResultKey::Type(id) => self.by_type.get(&id),
            ResultKey::Name(name) => self.by_name.get(name),
        };
        all.map_or(&[], |all| &all[..all.partition_point(|&position| position < before)])
    }

    /// Returns the producers whose results can reach `parameter`. A single result cannot come from before the last
    /// producer that `always_yields`, as that one hides all earlier results.
    pub fn reaching_producers(
        &self,
        parameter: &Parameter,
        before: usize,
        always_yields: impl Fn(usize) -> bool,
    ) -> &[usize] {
        let Some((_, key)) = parameter.search() else { return &[] };
        let producers = self.producers(key, before);
        if parameter.quantity == Quantity::Many {
            return producers;
        }
        let last_certain = producers.iter().rposition(|&at| always_yields(at));
        &producers[last_certain.unwrap_or(0)..]
    }

    pub fn payload_type(&self) -> Option<Type> {
        Some(self.initializer()?.products.first()?.ty)
    }

    pub fn initializer(&self) -> Option<&ComponentLayout> {
        self.components.first().filter(|component| component.family == Family::Initializer)
    }
}

impl Parameter {
    /// Returns the range and key by which results are found for this parameter, or `None` if it takes no results.
    pub(crate) fn search(&self) -> Option<(SearchRange, ResultKey<'static>)> {
        let (range, name) = match self.source {
            Source::Current(name) => (SearchRange::Current, name),
            Source::Latest(name) => (SearchRange::Inherited, name),
            _ => return None,
        };
        Some((range, name.map_or(ResultKey::Type(self.ty.id), ResultKey::Name)))
    }
}

/// Which runs a search covers: this one alone, or also those that it inherits from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SearchRange {
    Current,
    Inherited,
}
