//! Settles which components a pipeline has: their order, ids, replacements and final options.

use std::collections::HashMap;
use std::mem;

use super::mistake::did_you_mean;
use super::{Mistake, Problem};
use crate::core::argument::InputAccessor;
use crate::core::component::ComponentSpec;
use crate::{Family, Location};

/// A component that was handed to the builder.
pub(super) struct Entrant {
    pub spec: ComponentSpec,
    pub added_at: Location,
    pub group: Option<usize>,
    pub id: String,
}

impl Entrant {
    #[track_caller]
    pub fn new(mut spec: Box<ComponentSpec>, lenses: fn(&mut Vec<InputAccessor>)) -> Self {
        lenses(&mut spec.lenses);
        Self { id: spec.signature.id.to_string(), spec: *spec, added_at: Location::caller(), group: None }
    }

    pub fn mistake(&self, problem: Problem) -> Mistake {
        let defined_at = Some(self.spec.signature.location);
        Mistake { component: Some(self.id.clone()), location: self.added_at, defined_at, problem }
    }

    fn replace_with(&mut self, mut replacement: Entrant) -> Result<(), Problem> {
        let (old, new) = (&self.spec.signature, &replacement.spec.signature);
        let returned =
            |spec: &ComponentSpec| Vec::from_iter(spec.signature.products.iter().map(|made| (made.ty, made.quantity)));
        if old.family != new.family || returned(&self.spec) != returned(&replacement.spec) {
            return Err(Problem::UnlikeReplacement { original: old.to_string(), replacement: new.to_string() });
        }
        let mut kept = mem::take(&mut self.spec.options);
        // It was made for the arguments of the original.
        let was_handed_off = kept.handoff.take().is_some();
        kept.blocking = (kept.blocking
            || (old.is_async || was_handed_off) && kept.wrappers.iter().any(|wrapper| wrapper.interrupts()))
            && !new.is_async;
        replacement.spec.options = replacement.spec.options.over(kept);
        (self.spec, self.added_at) = (replacement.spec, replacement.added_at);
        Ok(())
    }
}

/// The components in running order.
pub(super) fn settle(
    mut entrants: Vec<Entrant>,
    replacements: Vec<(String, Entrant)>,
    mistakes: &mut Vec<Mistake>,
) -> Vec<Entrant> {
    entrants.sort_by_key(|entrant| entrant.spec.signature.family as u8);
    for Entrant { spec, .. } in &mut entrants {
        spec.options = mem::take(&mut spec.options).over(mem::take(&mut spec.defaults));
    }
    assign_ids(&mut entrants, mistakes);
    for (id, replacement) in replacements {
        let location = replacement.added_at;
        let replaced = match entrants.iter_mut().find(|entrant| entrant.id == id) {
            Some(original) => original.replace_with(replacement),
            None => {
                let hint = did_you_mean(&id, entrants.iter().map(|entrant| &*entrant.id)).unwrap_or_default();
                Err(Problem::NothingToReplace { id, hint })
            }
        };
        mistakes.extend(replaced.err().map(|problem| Mistake::in_setting(location, problem)));
    }
    for second in entrants.iter().skip(1).filter(|entrant| entrant.spec.signature.family == Family::Initializer) {
        mistakes.push(second.mistake(Problem::SecondInitializer { first: entrants[0].added_at }));
    }
    entrants
}

/// Explicit ids are claimed first, so that a default one never takes their place.
fn assign_ids(entrants: &mut [Entrant], mistakes: &mut Vec<Mistake>) {
    let mut taken = HashMap::new();
    for entrant in entrants.iter_mut() {
        let Some(id) = &entrant.spec.options.id else { continue };
        entrant.id = id.to_string();
        match taken.get(&entrant.id) {
            Some(&first) => mistakes.push(entrant.mistake(Problem::DuplicateId { first })),
            None => drop(taken.insert(entrant.id.clone(), entrant.added_at)),
        }
    }
    let mut uses = HashMap::new();
    for entrant in entrants.iter_mut().filter(|entrant| entrant.spec.options.id.is_none()) {
        let default = &entrant.spec.signature.id;
        let count = uses.entry(default.clone()).or_insert(1);
        while taken.contains_key(&entrant.id) {
            *count += 1;
            entrant.id = format!("{default}-{count}");
        }
        taken.insert(entrant.id.clone(), entrant.added_at);
    }
}
