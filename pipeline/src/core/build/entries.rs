//! Decides which components a pipeline has: their order, ids, replacements and final options.

use std::collections::HashMap;
use std::mem;

use super::hints::did_you_mean;
use super::mistake::{Mistake, Problem};
use crate::core::base::{Location, Type};
use crate::core::execute::{BatchOptions, ComponentSpec, InputAccessor};
use crate::core::results::ArmId;
use crate::core::signature::{Family, Product, Source};

/// A component that was handed to the builder.
pub(super) struct ComponentEntry {
    pub spec: ComponentSpec,
    pub added_at: Location,
    /// The number of the component's `concurrently` group.
    pub group: Option<usize>,
    /// The component's id. It starts as the default one, and [`resolve_entries`] makes it final.
    pub id: String,
    /// Whether the id got a number, because another component has the same default.
    pub has_numbered_id: bool,
    /// The arms of switches that enclose the component, outermost first.
    pub path: Vec<ArmId>,
    /// The switch whose arm this step chooses.
    pub switch: Option<SwitchEntry>,
    /// Whether another entry undoes this step.
    pub has_undo: bool,
    /// The position of the step that this sink undoes.
    pub undoes: Option<usize>,
}

/// A switch as it was written.
#[derive(Default)]
pub(super) struct SwitchEntry {
    /// Where each arm is written.
    pub arms: Vec<Location>,
    /// The numbers of the arms that were added with `otherwise`. More than one is a mistake.
    pub otherwise: Vec<usize>,
    /// The types that the cases test.
    pub tested_types: Vec<Type>,
}

impl ComponentEntry {
    /// `add_accessors` supplies the accessors for the `#[input]`s of the component's undo, and then those for its own.
    #[track_caller]
    pub fn new(mut spec: Box<ComponentSpec>, add_accessors: fn(&mut Vec<InputAccessor>)) -> Self {
        let mut accessors = Vec::new();
        add_accessors(&mut accessors);
        let own_count = spec.signature.parameters.iter().filter(|parameter| parameter.source == Source::Input).count();
        spec.input_accessors.extend(accessors.drain(accessors.len().saturating_sub(own_count)..));
        if let Some(undo) = &mut spec.options.undo {
            undo.input_accessors = accessors;
        }
        Self {
            id: spec.signature.id.to_string(),
            spec: *spec,
            added_at: Location::caller(),
            group: None,
            has_numbered_id: false,
            path: Vec::new(),
            switch: None,
            has_undo: false,
            undoes: None,
        }
    }

    /// Returns the position before which the component at `position` sees results.
    pub fn sees_before(&self, position: usize) -> usize {
        self.undoes.map_or(position, |step| step + 1)
    }

    /// Moves the undo of the step at `position` into an entry of its own.
    fn take_undo(&mut self, position: usize) -> Option<Self> {
        let mut spec = self.spec.options.undo.take()?;
        spec.merged_options();
        self.has_undo = true;
        Some(Self {
            added_at: self.added_at,
            path: self.path.clone(),
            undoes: Some(position),
            ..Self::new(spec, |_| {})
        })
    }

    /// Attributes a problem to this component.
    pub fn mistake(&self, problem: Problem) -> Mistake {
        let defined_at = Some(self.spec.signature.location);
        Mistake { component: Some(self.id.clone()), location: self.added_at, defined_at, problem }
    }

    /// Swaps in another function, keeping this entry's id, position and the options that the replacement leaves unset.
    fn replace_with(&mut self, mut replacement: ComponentEntry) -> Result<(), Problem> {
        let old = &self.spec.signature;
        let new = &replacement.spec.signature;
        let returned = |product: &Product| (product.ty, product.quantity);
        if self.switch.is_some()
            || old.family != new.family
            || !old.products.iter().map(returned).eq(new.products.iter().map(returned))
        {
            return Err(Problem::UnlikeReplacement { original: old.to_string(), replacement: new.to_string() });
        }
        if replacement.spec.options.undo.is_some() {
            return Err(Problem::UndoInReplacement);
        }
        let mut kept = mem::take(&mut self.spec.options);
        if !replacement.spec.is_batched() {
            kept.batch = BatchOptions::default();
        }
        // The handoff was made for the arguments of the original, so the replacement runs in place.
        let was_handed_off = kept.handoff.take().is_some();
        // A timeout that could interrupt the original can interrupt a sync replacement only on a blocking thread.
        let was_interrupted =
            (old.is_async || was_handed_off) && kept.wrappers.iter().any(|entry| entry.wrapper.interrupts());
        kept.blocking = (kept.blocking || was_interrupted) && !new.is_async;
        replacement.spec.options = replacement.spec.options.over(kept);
        self.spec = replacement.spec;
        self.added_at = replacement.added_at;
        Ok(())
    }
}

/// Returns the components in running order, with their options merged, their ids assigned and their replacements made.
/// The undos come last.
pub(super) fn resolve_entries(
    mut entries: Vec<ComponentEntry>,
    replacements: Vec<(String, ComponentEntry)>,
    mistakes: &mut Vec<Mistake>,
) -> Vec<ComponentEntry> {
    entries.sort_by_key(|entry| entry.spec.signature.family as u8);
    for ComponentEntry { spec, .. } in &mut entries {
        spec.merged_options();
    }
    let undos: Vec<_> =
        entries.iter_mut().enumerate().filter_map(|(position, step)| step.take_undo(position)).collect();
    entries.extend(undos);
    assign_ids(&mut entries, mistakes);
    for (id, replacement) in replacements {
        let location = replacement.added_at;
        let replaced = match entries.iter_mut().find(|entry| entry.id == id) {
            Some(original) => original.replace_with(replacement),
            None => {
                let hint = did_you_mean(&id, entries.iter().map(|entry| &*entry.id)).unwrap_or_default();
                Err(Problem::NothingToReplace { id, hint })
            }
        };
        if let Err(problem) = replaced {
            mistakes.push(Mistake::in_setting(location, problem));
        }
    }
    // Each undo has to wait for the one before it.
    for undo in entries.iter_mut().filter(|entry| entry.undoes.is_some()) {
        undo.spec.keep_in_foreground();
    }
    for second in entries.iter().skip(1).filter(|entry| entry.spec.signature.family == Family::Initializer) {
        mistakes.push(second.mistake(Problem::SecondInitializer { first: entries[0].added_at }));
    }
    entries
}

/// Gives each entry a unique id, numbering default ids that repeat. Explicit ids are claimed first, so that a default
/// one never takes their place.
fn assign_ids(entries: &mut [ComponentEntry], mistakes: &mut Vec<Mistake>) {
    let mut taken = HashMap::new();
    for entry in entries.iter_mut() {
        let Some(id) = &entry.spec.options.id else { continue };
        entry.id = id.to_string();
        match taken.get(&entry.id) {
            Some(&first) => mistakes.push(entry.mistake(Problem::DuplicateId { first })),
            None => {
                taken.insert(entry.id.clone(), entry.added_at);
            }
        }
    }
    let mut uses = HashMap::new();
    for entry in entries.iter_mut().filter(|entry| entry.spec.options.id.is_none()) {
        let default = &entry.spec.signature.id;
        let count = uses.entry(default.clone()).or_insert(1);
        while taken.contains_key(&entry.id) {
            *count += 1;
            entry.id = format!("{default}-{count}");
            entry.has_numbered_id = true;
        }
        taken.insert(entry.id.clone(), entry.added_at);
    }
}
