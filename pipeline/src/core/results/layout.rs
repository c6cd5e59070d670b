//! Where each component of a pipeline keeps its results. It is settled at `build()` and holds no component, so an
//! [`Output`](super::Output) that outlives its pipeline keeps none alive.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::NewSlot;
use crate::core::component::{Family, Parameter, Product, Quantity, Type};
use crate::core::lineage::UidGenerator;

pub(crate) struct Layout {
    pub name: Arc<str>,
    pub uids: UidGenerator,
    pub input: Type,
    pub new_input: NewSlot,
    /// The types of the objects. An index into this is a *kind*.
    pub kinds: Vec<Type>,
    /// In running order. An index into this is a *position*.
    pub places: Vec<Place>,
    producers: Vec<usize>,
    by_type: BTreeMap<TypeId, Vec<usize>>,
    by_name: BTreeMap<String, Vec<usize>>,
}

pub(crate) struct Place {
    pub id: Arc<str>,
    pub family: Family,
    /// The kind of object that the component runs for; `None` if it runs once.
    pub kind: Option<usize>,
    /// Its index in the rows of that kind.
    pub cell: usize,
    pub new_slot: NewSlot,
    pub products: Vec<Product>,
    /// Whether its slot holds the frame of an inner pipeline's run.
    pub nested: bool,
}

/// Which results a search is for.
#[derive(Clone, Copy)]
pub(crate) enum Key<'a> {
    Any,
    Type(TypeId),
    Name(&'a str),
}

impl Key<'_> {
    pub fn matches(self, product: &Product) -> bool {
        match self {
            Self::Any => true,
            Self::Type(id) => product.ty.id == id,
            Self::Name(name) => product.name.as_deref() == Some(name),
        }
    }
}

impl Layout {
    pub fn new(name: Arc<str>, uids: UidGenerator, input: Type, new_input: NewSlot, kinds: Vec<Type>) -> Self {
        let (places, producers, by_type, by_name) = Default::default();
        Self { name, uids, input, new_input, kinds, places, producers, by_type, by_name }
    }

    pub fn push(&mut self, place: Place) {
        let position = self.places.len();
        let add = |positions: &mut Vec<usize>| {
            if positions.last() != Some(&position) {
                positions.push(position);
            }
        };
        for product in place.products.iter().filter(|_| place.family == Family::Step) {
            add(&mut self.producers);
            add(self.by_type.entry(product.ty.id).or_default());
            if let Some(name) = &product.name {
                add(self.by_name.entry(name.to_string()).or_default());
            }
        }
        self.places.push(place);
    }

    /// The positions of the steps before `before` that can make such a result, in order.
    pub fn producers(&self, key: Key<'_>, before: usize) -> &[usize] {
        let all = match key {
            Key::Any => Some(&self.producers),
            Key::Type(id) => self.by_type.get(&id),
            Key::Name(name) => self.by_name.get(name),
        };
        all.map_or(&[], |all| &all[..all.partition_point(|&position| position < before)])
    }

    /// The producers whose results can reach `parameter`. For a single result they end, looking back, at the first
    /// that `always_yields`.
    pub fn feeders(&self, parameter: &Parameter, before: usize, always_yields: impl Fn(usize) -> bool) -> &[usize] {
        let Some((_, key)) = parameter.search() else { return &[] };
        let producers = self.producers(key, before);
        let sure = producers.iter().rposition(|&at| parameter.quantity != Quantity::Many && always_yields(at));
        &producers[sure.unwrap_or(0)..]
    }

    pub fn payload_type(&self) -> Option<Type> {
        Some(self.initializer()?.products.first()?.ty)
    }

    pub fn initializer(&self) -> Option<&Place> {
        self.places.first().filter(|place| place.family == Family::Initializer)
    }
}
