//! Turns what the builder collected into a plan, or into the list of its mistakes.

use std::mem;
use std::sync::Arc;

use super::config::{DefaultEvaluator, PipelineConfig};
use super::entries::{ComponentEntry, resolve_entries};
use super::handoff::HandedOffSinks;
use super::mistake::{BuildError, Mistake, Problem};
use super::option_checks::check_options;
use super::wiring::Wiring;
use crate::core::execute::{
    BackgroundSinks, Binding, ComponentOrigin, ComponentSpec, Dispatch, ErasedPipeline, InOrderQueue, PipelineOwner,
    Plan, PlanNode, PlanStage, Shutdown,
};
use crate::core::results::{ComponentLayout, Layout};
use crate::core::signature::Family;

impl PipelineConfig {
    /// Checks the whole pipeline, and returns its plan or all of its mistakes.
    pub fn assemble(mut self) -> Result<Plan, BuildError> {
        let mut mistakes = Vec::new();
        let mut entries =
            resolve_entries(mem::take(&mut self.entries), mem::take(&mut self.replacements), &mut mistakes);
        for entry in &mut entries {
            self.apply_defaults(&mut entry.spec);
            self.take_close_handler(&mut entry.spec);
        }
        let (layout, bindings) = self.lay_out(&entries, &mut mistakes);
        mistakes.extend(self.check_settings(&layout));

        let handed_off = HandedOffSinks::among(&entries);
        for entry in &mut entries {
            // Handing a sink off starts workers, which only a pipeline without mistakes may do.
            if mistakes.is_empty()
                && let Err(mistake) = self.hand_off(entry)
            {
                mistakes.push(*mistake);
            }
        }
        if !mistakes.is_empty() {
            mistakes.sort_by_key(|mistake| mistake.location);
            return Err(BuildError::of_pipeline(self.name.to_string(), mistakes));
        }
        handed_off.warn_of_stranded_calls(&self.name);

        let mut nodes = Vec::with_capacity(entries.len());
        for (entry, bindings) in entries.into_iter().zip(bindings) {
            nodes.push(self.node(entry, bindings, &nodes, &layout));
        }
        let first_sink = nodes.partition_point(|node| node.spec.signature.family != Family::Sink);
        let sinks_are_immediate = nodes[first_sink..].iter().all(PlanNode::is_immediate);
        let has_detached_steps =
            nodes.iter().any(|node| node.blocks() || node.spec.origin == ComponentOrigin::Pipeline);
        #[cfg(feature = "metrics")]
        self.hooks.observers.push(Arc::new(crate::core::observe::MetricsObserver::default()));

        let nested = nodes.iter().filter_map(|node| node.spec.nested_pipeline());
        let inner_pipelines = nested
            .chain(self.hooks.recovery_pipelines().map(PipelineOwner::erased))
            .map(ErasedPipeline::claim)
            .collect();
        Ok(Plan {
            inner_pipelines,
            has_handed_off_sinks: !handed_off.is_empty(),
            is_immediate: nodes.iter().all(PlanNode::is_immediate)
                && self.indexers.is_empty()
                && self.hooks.on_output.is_empty(),
            stages: stages(&nodes[..first_sink], !self.indexers.is_empty()),
            can_outlast_run: !sinks_are_immediate || has_detached_steps || !self.hooks.recoveries.is_empty(),
            layout: Arc::new(layout),
            location: self.location,
            nodes,
            first_sink,
            sinks_are_immediate,
            indexers: self.indexers,
            states: self.states.into_iter().map(|state| state.value).collect(),
            hooks: self.hooks,
            deadline: self.deadline,
            background: BackgroundSinks::new(self.executor, self.background_capacity),
            shutdown: Shutdown::new(self.close_timeout, self.on_close),
        })
    }

    /// Gives the component's results their name, and gives the component the pipeline's handlers and evaluator if it
    /// has none of its own.
    fn apply_defaults(&self, spec: &mut ComponentSpec) {
        let ComponentSpec { signature, options, origin, .. } = spec;
        if options.handlers.is_empty() {
            match signature.family {
                Family::Initializer => {}
                Family::Step => options.handlers.clone_from(&self.step_handlers),
                Family::Sink => options.handlers.clone_from(&self.sink_handlers),
            }
        }
        if signature.family == Family::Step
            && *origin != ComponentOrigin::Pipeline
            && let [product] = &mut signature.products[..]
        {
            product.name.clone_from(&options.name);
            if options.evaluator.is_none() {
                let fits =
                    |default: &&DefaultEvaluator| default.ty == product.ty && default.quantity == product.quantity;
                options.evaluator = self.evaluators.iter().rfind(fits).map(|default| default.evaluator.clone());
            }
        }
    }

    /// Moves the component's close handler to the front of the pipeline's.
    fn take_close_handler(&mut self, spec: &mut ComponentSpec) {
        if let Some(handler) = spec.options.on_close.take() {
            let close = async move {
                handler();
                Ok(())
            };
            self.on_close.insert(0, Box::pin(close));
        }
    }

    /// Wires each component in turn and gives it a cell. Returns the layout, and each component's bindings.
    fn lay_out(&self, entries: &[ComponentEntry], mistakes: &mut Vec<Mistake>) -> (Layout, Vec<Vec<Binding>>) {
        let mut object_types = Vec::new();
        for indexer in &self.indexers {
            if !object_types.contains(&indexer.object) {
                object_types.push(indexer.object);
            }
        }
        // The first count is for the run's own row, and the others are for the rows of each kind of object.
        let mut cells_in_row = vec![0; object_types.len() + 1];
        let mut layout = Layout::new(self.name.clone(), self.uids.clone(), self.input, self.new_input, object_types);
        let mut all_bindings = Vec::new();
        for (position, entry) in entries.iter().enumerate() {
            let earlier = &entries[..position];
            let later = &entries[position + 1..];
            let mut wiring =
                Wiring { layout: &layout, states: &self.states, earlier, entry, later, problems: Vec::new() };
            let (kind, bindings) = wiring.wire();
            let problems = wiring.problems.into_iter().chain(check_options(entry, kind.is_some()));
            mistakes.extend(problems.map(|problem| entry.mistake(problem)));
            all_bindings.push(bindings);

            let row = kind.map_or(0, |kind| kind + 1);
            let cell = cells_in_row[row];
            cells_in_row[row] += 1;
            layout.push(ComponentLayout {
                id: entry.id.as_str().into(),
                family: entry.spec.signature.family,
                kind,
                cell,
                new_slot: entry.spec.new_slot,
                products: entry.spec.signature.products.clone(),
                nested: entry.spec.origin == ComponentOrigin::Pipeline,
            });
        }
        (layout, all_bindings)
    }

    /// Finds the mistakes in the pipeline's own settings, which belong to no component.
    fn check_settings(&self, layout: &Layout) -> Vec<Mistake> {
        let mut mistakes = Vec::new();
        for indexer in &self.indexers {
            if indexer.from != self.input && Some(indexer.from) != layout.payload_type() {
                mistakes.push(Mistake::in_setting(indexer.location, Problem::NothingToIndex { from: indexer.from }));
            }
        }
        for (index, state) in self.states.iter().enumerate() {
            if self.states[..index].iter().any(|earlier| earlier.ty == state.ty) {
                mistakes.push(Mistake::in_setting(state.added_at, Problem::DuplicateState { ty: state.ty }));
            }
        }
        for (setting, value) in [("background_capacity", self.background_capacity), ("side_by_side", self.side_by_side)]
        {
            if value == 0 {
                mistakes.push(Mistake::in_setting(self.location, Problem::Zero { setting }));
            }
        }
        mistakes
    }

    /// Makes the plan's node for the component that follows the nodes in `earlier`.
    fn node(&self, entry: ComponentEntry, bindings: Vec<Binding>, earlier: &[PlanNode], layout: &Layout) -> PlanNode {
        let ComponentEntry { mut spec, group, .. } = entry;
        let &ComponentLayout { kind, cell, family, .. } = &layout.components[earlier.len()];
        let options = &mut spec.options;
        options.discard_on_error |= self.discard_on_error && kind.is_some() && family == Family::Step;
        let dispatch = match options.background {
            Some(true) if options.in_order => Dispatch::InOrder(InOrderQueue::default()),
            Some(true) => Dispatch::Background,
            _ => Dispatch::Foreground,
        };
        let is_direct = options.wrappers.is_empty() && !options.blocking && matches!(dispatch, Dispatch::Foreground);
        let mut node = PlanNode {
            position: earlier.len(),
            kind,
            cell,
            bindings,
            dispatch,
            group,
            waits_for: Vec::new(),
            side_by_side: options.side_by_side.unwrap_or(self.side_by_side),
            pinned: options.pinned == Some(true),
            stores_directly: is_direct && options.evaluator.is_none(),
            spec,
        };
        if group.is_some() {
            let group_size = earlier.iter().rev().take_while(|member| member.group == group).count();
            for (index, member) in earlier[earlier.len() - group_size..].iter().enumerate() {
                if node.depends_on(member) {
                    node.waits_for.push(index);
                }
            }
        }
        node
    }
}

/// Divides the initializer and the steps into stages. Objects are picked after the initializer, as they may be in its
/// payload.
fn stages(nodes: &[PlanNode], has_objects: bool) -> Vec<PlanStage> {
    let mut stages = Vec::new();
    if has_objects {
        let first_step = nodes.partition_point(|node| node.spec.signature.family != Family::Step);
        push_stages(&mut stages, &nodes[..first_step]);
        stages.push(PlanStage::Index);
        push_stages(&mut stages, &nodes[first_step..]);
    } else {
        push_stages(&mut stages, nodes);
    }
    stages
}

/// Adds one stage for each group, and one for each stretch of other nodes that are all plain or all not.
fn push_stages(stages: &mut Vec<PlanStage>, nodes: &[PlanNode]) {
    let share_stage =
        |a: &PlanNode, b: &PlanNode| a.group == b.group && (a.group.is_some() || a.is_plain() == b.is_plain());
    for chunk in nodes.chunk_by(share_stage) {
        let first = &chunk[0];
        let positions = first.position..first.position + chunk.len();
        stages.push(match first.group {
            Some(_) => PlanStage::Group(positions),
            None if first.is_plain() => PlanStage::Plain(positions),
            None => PlanStage::Sequence(positions),
        });
    }
}
