//! Proves that a pipeline makes its result on every way to complete, apart from those that a strategy chooses.

use super::entries::ComponentEntry;
use super::hints::{collection_hint, describe_gap};
use crate::core::base::{Type, join_with_commas};
use crate::core::execute::{ComponentSpec, Hooks, Plan, Recovery};
use crate::core::results::{CoverageGap, Layout, ResultKey};
use crate::core::signature::Quantity;

/// The parts of a pipeline that the proof looks at, whether the pipeline is built or not.
pub(super) struct ResultProof<'a> {
    pub layout: &'a Layout,
    /// The components, by position.
    pub specs: Vec<&'a ComponentSpec>,
    pub hooks: &'a Hooks,
}

impl<'a> ResultProof<'a> {
    fn of_plan(plan: &'a Plan) -> Self {
        Self { layout: &plan.layout, specs: plan.nodes.iter().map(|node| &node.spec).collect(), hooks: &plan.hooks }
    }

    /// Returns why a run might complete without a single newest `ty`, if it might. `entries` serves to say where an arm
    /// is written, and is empty for a built pipeline.
    pub fn find_gap(&self, ty: Type, entries: &[ComponentEntry]) -> Option<String> {
        self.gap_in_steps(ty, entries).or_else(|| self.gap_in_recoveries(ty))
    }

    fn gap_in_steps(&self, ty: Type, entries: &[ComponentEntry]) -> Option<String> {
        let producers = self.layout.producers(ResultKey::Type(ty.id), usize::MAX);
        let mut certain = Vec::new();
        let mut doubt = None;
        let mut gap = CoverageGap::NoProducer;
        for &at in producers.iter().rev() {
            let component = &self.layout.components[at];
            let id = &component.id;
            let quantity = component.products.iter().rfind(|product| product.ty == ty).map(|product| product.quantity);
            if component.kind.is_some() || quantity == Some(Quantity::Many) {
                return Some(format!("`{id}` makes many; add a step that takes `All<'_, {ty}>` and makes the result"));
            }
            match self.doubt_about(at, ty, quantity) {
                Some(reason) => doubt = doubt.or(Some(format!("`{id}` {reason}"))),
                None => certain.push(at),
            }
            gap = self.layout.check_coverage(&[], &certain).err()?;
        }
        Some(doubt.or_else(|| describe_gap(&gap, self.layout, entries)).unwrap_or_else(|| self.no_producer(ty)))
    }

    /// Returns why the step at that position might end without a `ty`.
    fn doubt_about(&self, position: usize, ty: Type, quantity: Option<Quantity>) -> Option<String> {
        let spec = self.specs[position];
        if !spec.options.conditions.is_empty() {
            return Some("has a condition; use a `switch` whose `otherwise` makes one too".to_owned());
        }
        if spec.may_recover_without_result {
            return Some("has no result if `on_step_error` recovers; give it an `on_error` of its own".to_owned());
        }
        match spec.nested_pipeline() {
            Some(_) if !spec.options.handlers.is_empty() => Some("has no results if its handler recovers".to_owned()),
            Some(inner) => {
                let gap = ResultProof::of_plan(inner.plan()).find_gap(ty, &[])?;
                Some(format!("is a pipeline in which {gap}"))
            }
            None if quantity == Some(Quantity::Optional) => Some(format!("returns an `Option<{ty}>`")),
            None => None,
        }
    }

    fn gap_in_recoveries(&self, ty: Type) -> Option<String> {
        self.hooks.recoveries.iter().find_map(|recovery| match recovery {
            Recovery::Handler(_) => Some(
                "the pipeline's `on_error` can recover a run that has none; use `recover_with` and a pipeline that \
                 makes one"
                    .to_owned(),
            ),
            Recovery::Pipeline(pipeline) => {
                let gap = ResultProof::of_plan(pipeline.plan()).find_gap(ty, &[])?;
                Some(format!("in the recovery pipeline `{}`, {gap}", pipeline.plan().layout.name))
            }
        })
    }

    /// Says that no step makes a `ty`, and what the steps make instead.
    fn no_producer(&self, ty: Type) -> String {
        let mut made = Vec::new();
        for &at in self.layout.producers(ResultKey::Any, usize::MAX) {
            for product in &self.layout.components[at].products {
                if !made.contains(&product.ty) {
                    made.push(product.ty);
                }
            }
        }
        match collection_hint(self.layout, usize::MAX, ty) {
            Some(hint) => format!("no step makes one{hint}"),
            None if made.is_empty() => "no step makes one".to_owned(),
            None => format!(
                "no step makes one; the steps make {}",
                join_with_commas(made.iter().map(|ty| format!("`{ty}`")))
            ),
        }
    }
}
