//! Compiles `sort` and `limit`, whose meaning depends on the steps before them.

use std::slice;
use std::sync::Arc;

use super::analysis::{CompileScope, Sorted};
use super::compiler::Compiler;
use super::fields::FieldUse;
use super::registry::OperatorDefinition;
use crate::query::QueryError;
use crate::query::engine::{ChainStep, LimitStage, OperatorChain, PeriodicStage};
use crate::query::operators::{first_entries, sort_elements};
use crate::query::sort_order::Sorter;
use crate::query::syntax::{CallSyntax, StepSyntax};

impl Compiler<'_> {
    /// Adds a `sort` to the chain. A `limit` that directly follows is taken from `steps`, so that the sort holds only
    /// the messages that can still be among the first.
    pub(super) fn sort(
        &mut self,
        call: &CallSyntax,
        steps: &mut slice::Iter<'_, StepSyntax>,
        scope: &mut CompileScope,
        chain: &mut OperatorChain,
    ) -> Result<(), QueryError> {
        if !scope.grouping.is_empty() {
            let keys = self.call(call, FieldUse::Prunes, scope, |arguments| arguments.sort_keys())?;
            chain.push(ChainStep::Function("sort", Arc::new(sort_elements(keys))));
            scope.sorted = Sorted::Groups;
            return Ok(());
        }
        self.warn_of_single_results(call, scope);
        let (period, keys) = self
            .call(call, FieldUse::Passes, scope, |arguments| Ok((arguments.take_period()?, arguments.sort_keys()?)))?;
        self.analysis.timing.note_ordering(period);
        scope.sorted = Sorted::Messages(period);

        let mut limit = None;
        if let [StepSyntax::Call(next), ..] = steps.as_slice()
            && matches!(self.definition(next)?, OperatorDefinition::Limit)
        {
            limit = Some(self.limit_count(next, scope)?);
            steps.next();
        }
        chain.push_stage(Box::new(PeriodicStage::new("sort", period, Sorter::new(keys, limit))));
        Ok(())
    }

    /// Adds a `limit` to the chain.
    pub(super) fn limit(
        &mut self,
        call: &CallSyntax,
        scope: &mut CompileScope,
        chain: &mut OperatorChain,
    ) -> Result<(), QueryError> {
        let count = self.limit_count(call, scope)?;
        let has_groups = !scope.grouping.is_empty();
        match scope.sorted {
            Sorted::Groups if has_groups => chain.push(ChainStep::Function("limit", Arc::new(first_entries(count)))),
            Sorted::Messages(_) => chain.push_stage(Box::new(LimitStage::InEachEvent(count))),
            Sorted::No | Sorted::Groups => {
                self.warn_of_single_results(call, scope);
                if has_groups && self.analysis.timing.shortest_period.is_none() {
                    let warning = "`limit` counts whole objects of groups here; to count groups, put `sort` before it";
                    self.analysis.warnings.push(warning.into());
                }
                self.analysis.timing.has_limit = true;
                chain.push_stage(Box::new(LimitStage::InAll(count)));
            }
        }
        Ok(())
    }

    fn limit_count(&mut self, call: &CallSyntax, scope: &mut CompileScope) -> Result<usize, QueryError> {
        self.call(call, FieldUse::Passes, scope, |arguments| arguments.required("n"))
    }

    /// Warns if the operator is within a branch that has been aggregated to one result, so that it can do nothing.
    fn warn_of_single_results(&mut self, call: &CallSyntax, scope: &CompileScope) {
        if scope.is_in_branch && scope.is_aggregated && self.analysis.timing.shortest_period.is_none() {
            let name = &call.name;
            let warning =
                format!("`{name}` gets each group's result here; to {name} the groups, put `collapse()` before it");
            self.analysis.warnings.push(warning);
        }
    }
}
