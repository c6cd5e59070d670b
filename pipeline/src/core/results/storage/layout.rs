//! Says where each component of a pipeline keeps its results, and which components make which results.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::slot::NewSlots;
use super::switches::{ArmId, SwitchLayout, can_run_together};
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
    /// The type of result that `build()` has proved every completed run to make.
    pub result_type: Option<Type>,
    /// Makes the slot for a run's input.
    pub new_input: NewSlots,
    /// The types of the objects. An index into this is a *kind*.
    pub object_types: Vec<Type>,
    /// The components, in running order. An index into this is a *position*.
    pub components: Vec<ComponentLayout>,
    /// The switches, by their numbers.
    pub switches: Vec<SwitchLayout>,
    /// The last step that makes results, if it runs once and makes one type.
    pub last_single_result: Option<ResultColumn>,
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
    /// The index of the component's column in the table of that kind.
    pub column: usize,
    pub new_slots: NewSlots,
    pub products: Vec<Product>,
    /// Whether the slot holds the frame of a nested pipeline's run.
    pub nested: bool,
    /// The arms of switches that enclose the component, outermost first.
    pub path: Vec<ArmId>,
    /// The id of the step whose undos give this component new uids: its own if it has an undo, or that of the step
    /// that it undoes.
    pub undoable_step: Option<Arc<str>>,
}

/// The column in the run's own table in which one step keeps its results.
#[derive(Clone, Copy)]
pub(crate) struct ResultColumn {
    pub ty: TypeId,
    pub position: usize,
    pub column: usize,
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
    pub fn new(name: Arc<str>, uids: UidGenerator, input: Type, new_input: NewSlots, object_types: Vec<Type>) -> Self {
        Self {
            name,
            uids,
            input,
            result_type: None,
            new_input,
            object_types,
            components: Vec::new(),
            switches: Vec::new(),
            last_single_result: None,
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
        match results {
            [] => {}
            [only] if component.kind.is_none() && !component.nested => {
                self.last_single_result = Some(ResultColumn { ty: only.ty.id, position, column: component.column });
            }
            _ => self.last_single_result = None,
        }
        self.components.push(component);
    }

    /// Returns the components that run for objects of that kind, or once for `None`, in the order of their columns.
    pub fn components_of(&self, kind: Option<usize>) -> impl Iterator<Item = &ComponentLayout> {
        self.components.iter().filter(move |component| component.kind == kind)
    }

    /// Returns the positions of the steps before `before` that can make a matching result, in order.
    #[inline]
    pub fn producers(&self, key: ResultKey<'_>, before: usize) -> &[usize] {
        let all = match key {
            ResultKey::Any => Some(&self.producers),
            ResultKey::Type(id) => self.by_type.get(&id),
            ResultKey::Name(name) => self.by_name.get(name),
        };
        all.map_or(&[], |all| &all[..all.partition_point(|&position| position < before)])
    }

    /// Like [`Self::producers`], but leaves out the steps in other arms than those of `path`.
    pub fn producers_on_path(&self, key: ResultKey<'_>, before: usize, path: &[ArmId]) -> Vec<usize> {
        let producers = self.producers(key, before).iter().copied();
        producers.filter(|&at| can_run_together(&self.components[at].path, path)).collect()
    }

    /// Returns the producers whose results can reach `parameter` of a component on `path`. For a single result, later
    /// producers that `always_yields` hide the earlier ones.
    pub fn reaching_producers(
        &self,
        parameter: &Parameter,
        before: usize,
        path: &[ArmId],
        always_yields: impl Fn(usize) -> bool,
    ) -> Vec<usize> {
        let Some((_, key)) = parameter.search() else { return Vec::new() };
        let mut producers = self.producers_on_path(key, before, path);
        if parameter.quantity == Quantity::Many {
            return producers;
        }
        let mut certain = Vec::new();
        for (index, &at) in producers.iter().enumerate().rev() {
            if always_yields(at) {
                certain.push(at);
                if self.check_coverage(path, &certain).is_ok() {
                    return producers.split_off(index);
                }
            }
        }
        producers
    }

    /// Returns the kind of the objects of that type.
    pub fn kind_of(&self, ty: Type) -> Option<usize> {
        self.object_types.iter().position(|&object| object == ty)
    }

    #[cfg(feature = "stream")]
    #[inline]
    pub fn last_step(&self) -> Option<&ComponentLayout> {
        self.components.iter().rfind(|component| component.family == Family::Step)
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
