//! Finds what keeps a pipeline's runs from being resumed.

use super::config::PipelineConfig;
use super::entries::ComponentEntry;
use super::mistake::{Mistake, Problem};
use crate::core::base::Type;
use crate::core::execute::{ComponentOrigin, ComponentSpec, Plan};
use crate::core::signature::{Family, Parameter, Source};

const SAVE_CLOSURE: &str = "add `.saved()` to the closure, after any `.flatten()`";
const SAVE_FUNCTION: &str =
    "make that an owned type with `Serialize` and `Deserialize` (a generic step also needs `.saved()`)";
const SAVE_OBJECTS: &str = "let a step take them as an `#[object]` with `Serialize` and `Deserialize`, or return them \
    from a saved step and use `.for_each`";

impl PipelineConfig {
    /// Returns the mistakes of a resumable pipeline. Any other pipeline keeps them, in case it is nested in one.
    pub(super) fn check_resumability(&mut self, entries: &[ComponentEntry]) -> Vec<Mistake> {
        let mut mistakes = Vec::new();
        for entry in entries {
            let reasons = self.check_ids(entry, entries).into_iter().chain(self.check_rerun(entry));
            let nested = entry.spec.nested_pipeline();
            let reasons = reasons.chain(nested.iter().flat_map(|nested| obstacles_in(nested.plan())));
            let problems = reasons.map(|reason| Problem::NotResumable { reason }).chain(check_result(&entry.spec));
            mistakes.extend(problems.map(|problem| entry.mistake(problem)));
        }
        mistakes.extend(self.check_made_objects(entries));
        let mut names = Vec::new();
        for plan in self.hooks.recovery_pipelines().map(|recovery| recovery.plan()) {
            let name = &plan.layout.name;
            let repeated = names.contains(&name).then(|| "two recovery pipelines have this name".to_owned());
            for reason in obstacles_in(plan).chain(repeated) {
                let mistake = Mistake::in_setting(plan.location, Problem::NotResumable { reason });
                mistakes.push(Mistake { component: Some(name.to_string()), ..mistake });
            }
            names.push(name);
        }
        if !self.resumability.is_resumable {
            self.resumability.obstacles = mistakes.drain(..).map(|mistake| mistake.to_string()).collect();
        }
        mistakes
    }

    /// Returns why the component's checkpoints could be mistaken for those of another.
    fn check_ids(&self, entry: &ComponentEntry, entries: &[ComponentEntry]) -> Vec<String> {
        let ComponentSpec { signature, options, .. } = &entry.spec;
        let mut reasons = Vec::new();
        if entry.has_numbered_id {
            reasons.push(format!(
                "another component is also called `{}`, so this id depends on its place; give it one with `.with_id(..)`",
                signature.id
            ));
        }
        if self.resumability.removed_ids.contains(&entry.id) {
            reasons.push("its id is declared removed, so old checkpoints could pass for its own".to_owned());
        }
        for former in &options.resume.former_ids {
            let claims = |other: &&ComponentEntry| other.spec.options.resume.former_ids.contains(former);
            let is_taken = entries.iter().any(|other| other.id == *former)
                || entries.iter().filter(claims).count() > 1
                || self.resumability.removed_ids.iter().any(|removed| removed == former);
            if is_taken {
                reasons.push(format!("its former id `{former}` is also a present, former or removed id of another"));
            }
        }
        reasons
    }

    /// Finds the objects that a closure makes and that cannot be saved. The closure could make them in another order in
    /// a later attempt, and a checkpoint would then stand for another object.
    fn check_made_objects(&self, entries: &[ComponentEntry]) -> Vec<Mistake> {
        let saves = |spec: &ComponentSpec, ty: Type| {
            let is_object = |parameter: &Parameter| parameter.source == Source::Object && parameter.ty == ty;
            spec.options.resume.object_codec.is_some() && spec.signature.parameters.iter().any(is_object)
        };
        let mut mistakes = Vec::new();
        for indexer in self.indexers.iter().filter(|indexer| indexer.makes_objects) {
            if !entries.iter().any(|entry| saves(&entry.spec, indexer.object)) {
                let reason =
                    format!("the `{}` objects of `index_with` cannot be saved; {SAVE_OBJECTS}", indexer.object);
                mistakes.push(Mistake::in_setting(indexer.location, Problem::NotResumable { reason }));
            }
        }
        mistakes
    }

    /// Returns why the component's results must not be made again.
    fn check_rerun(&self, entry: &ComponentEntry) -> Option<String> {
        let spec = &entry.spec;
        if spec.options.resume.is_rerun
            && (spec.signature.products.is_empty() || spec.origin == ComponentOrigin::Pipeline)
        {
            return Some("`.rerun()` is for a step that makes a result of its own".to_owned());
        }
        let gives_objects = |&ty: &Type| match spec.signature.family {
            Family::Initializer => self.indexers.iter().any(|indexer| indexer.from == ty),
            _ => self.for_each.iter().any(|entry| entry.ty == ty),
        };
        let ty = rerun_types(spec).into_iter().find(gives_objects)?;
        Some(format!(
            "the run's objects come from its `{ty}`, and with `.rerun()` a later attempt could get other objects; save \
             that result"
        ))
    }
}

/// Words each mistake that keeps an inner pipeline from being resumed.
fn obstacles_in(plan: &Plan) -> impl Iterator<Item = String> {
    plan.resumability.obstacles.iter().map(|obstacle| format!("inside it, {obstacle}"))
}

/// Returns the types of the component's results that are not saved, also those from inside a nested pipeline.
fn rerun_types(spec: &ComponentSpec) -> Vec<Type> {
    match spec.nested_pipeline() {
        Some(nested) => nested.plan().steps().iter().flat_map(|node| rerun_types(&node.spec)).collect(),
        None if spec.options.resume.is_rerun => spec.signature.products.iter().map(|product| product.ty).collect(),
        None => Vec::new(),
    }
}

/// Finds a result that is neither saved nor made again.
fn check_result(spec: &ComponentSpec) -> Option<Problem> {
    let resume = &spec.options.resume;
    if spec.signature.products.is_empty() || resume.is_rerun || resume.codec.is_some() {
        return None;
    }
    let advice = match spec.origin {
        ComponentOrigin::Pipeline => return None,
        ComponentOrigin::Closure => SAVE_CLOSURE,
        _ => SAVE_FUNCTION,
    };
    Some(Problem::Unsavable { ty: spec.returns.item, advice })
}
