//! Turns what the builder collected into a plan, or into the list of its mistakes.

use std::mem;
use std::sync::Arc;

use super::config::{DEFAULT_BACKGROUND_CAPACITY, DefaultEvaluator, PipelineConfig};
use super::entries::{ComponentEntry, resolve_entries};
use super::handoff::HandedOffSinks;
use super::hints::collection_hint;
use super::mistake::{BuildError, Mistake, Problem};
use super::nodes::stages;
use super::option_checks::check_options;
use super::result::ResultProof;
use super::wiring::Wiring;
use crate::core::base::Type;
use crate::core::execute::{
    BackgroundSinks, Binding, ComponentOrigin, ComponentSpec, ErasedPipeline, PipelineOwner, Plan, PlanNode, Shutdown,
};
use crate::core::results::{ComponentLayout, Layout, ResultKey, SwitchLayout};
use crate::core::signature::Family;

impl PipelineConfig {
    /// Checks the whole pipeline, and returns its plan or all of its mistakes.
    pub fn assemble(mut self) -> Result<Plan, BuildError> {
        let mut mistakes = Vec::new();
        let written = mem::take(&mut self.components.entries);
        let mut entries = resolve_entries(written, mem::take(&mut self.replacements), &mut mistakes);
        for entry in &mut entries {
            self.apply_defaults(entry);
            self.take_close_handler(&mut entry.spec);
        }
        let initializers = entries.iter().filter(|entry| entry.spec.signature.family == Family::Initializer).count();
        for for_each in &mut self.for_each {
            for_each.before += initializers;
        }
        let (layout, bindings) = self.lay_out(&mut entries, &mut mistakes);
        mistakes.extend(self.check_settings(&layout));
        mistakes.extend(self.check_for_each(&layout));
        mistakes.extend(self.check_result(&layout, &entries));
        #[cfg(feature = "__queue")]
        mistakes.extend(self.check_resumability(&entries));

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
        let nodes = self.nodes(entries, bindings, &layout);
        Ok(self.into_plan(nodes, layout, !handed_off.is_empty()))
    }

    /// Puts the plan together, and works out what its runs can leave out.
    fn into_plan(self, nodes: Vec<PlanNode>, layout: Layout, has_handed_off_sinks: bool) -> Plan {
        let first_sink = nodes.partition_point(|node| node.spec.signature.family != Family::Sink);
        let sink_positions = first_sink..nodes.partition_point(|node| node.undoes.is_none());
        let sinks_are_immediate = nodes[sink_positions.clone()].iter().all(PlanNode::is_immediate);
        let can_undo = nodes.iter().any(|node| node.can_be_undone);
        let runs_elsewhere =
            |node: &PlanNode| node.is_background() || node.blocks() || node.spec.origin == ComponentOrigin::Pipeline;
        let has_batches = nodes.iter().any(|node| node.batcher.is_some());
        let has_objects = !layout.object_types.is_empty();
        // A run can end before the batch of one of its calls if calls overlap, or if it has a deadline.
        let can_leave_batch = has_batches && (has_objects || nodes.iter().any(|node| node.group.is_some()));
        let needs_tracker =
            can_undo || can_leave_batch || nodes.iter().any(runs_elsewhere) || !self.hooks.recoveries.is_empty();
        let is_immediate = nodes[..sink_positions.end].iter().all(PlanNode::is_immediate)
            && !has_objects
            && self.deadline.is_none()
            && self.hooks.author.is_none()
            && self.hooks.on_output.is_empty();

        // Each member of a background sink's batch takes a place, so the default must leave room for a batch to fill.
        let background_batches = nodes.iter().filter(|node| node.is_background() && node.batcher.is_some());
        let batch_places = background_batches.map(|node| node.spec.options.batch.size().saturating_mul(2));
        let default_capacity = batch_places.fold(0, usize::saturating_add).max(DEFAULT_BACKGROUND_CAPACITY);

        let nested = nodes.iter().filter_map(|node| node.spec.nested_pipeline());
        let recoveries = self.hooks.recovery_pipelines().map(PipelineOwner::erased);
        let inner_pipelines = nested.chain(recoveries).map(ErasedPipeline::claim).collect();
        #[cfg_attr(not(feature = "metrics"), allow(unused_mut))]
        let mut hooks = self.hooks;
        #[cfg(feature = "metrics")]
        hooks.observers.push(Arc::new(crate::core::observe::MetricsObserver::default()));
        Plan {
            stages: stages(&nodes[..first_sink], !self.indexers.is_empty(), &self.for_each, &layout),
            layout: Arc::new(layout),
            location: self.location,
            #[cfg(feature = "stream")]
            shows_tags: !hooks.recoveries.is_empty() || nodes.iter().any(PlanNode::can_read_tags),
            nodes,
            sink_positions,
            sinks_are_immediate,
            is_immediate,
            can_outlast_run: needs_tracker || has_batches || !sinks_are_immediate,
            needs_tracker,
            needs_tracker_for_deadline: has_batches,
            can_undo,
            indexers: self.indexers,
            states: self.states.into_iter().map(|state| state.value).collect(),
            hooks,
            deadline: self.deadline,
            background: BackgroundSinks::new(self.executor, self.background_capacity.unwrap_or(default_capacity)),
            shutdown: Shutdown::new(self.close_timeout, self.on_close),
            inner_pipelines,
            has_handed_off_sinks,
            #[cfg(feature = "__queue")]
            resumability: self.resumability,
        }
    }

    /// Gives the component's results their name, and gives the component the pipeline's handlers and evaluator if it
    /// has none of its own.
    fn apply_defaults(&self, entry: &mut ComponentEntry) {
        // A handler that let the run go on without an arm, or hid a failed undo, would do harm.
        let takes_handlers = entry.switch.is_none() && entry.undoes.is_none();
        let ComponentSpec { signature, options, origin, may_recover_without_result, .. } = &mut entry.spec;
        if takes_handlers && options.handlers.is_empty() {
            match signature.family {
                Family::Initializer => {}
                Family::Step => options.handlers.clone_from(&self.step_handlers),
                Family::Sink => options.handlers.clone_from(&self.sink_handlers),
            }
            *may_recover_without_result = !options.handlers.is_empty();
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

    /// Wires each component in turn, and gives it a column for its results: in the run's own table, or in that of the
    /// objects for which it runs. Returns the layout, and each component's bindings.
    fn lay_out(&self, entries: &mut [ComponentEntry], mistakes: &mut Vec<Mistake>) -> (Layout, Vec<Vec<Binding>>) {
        let mut object_types = Vec::new();
        for ty in self.indexers.iter().map(|indexer| indexer.object).chain(self.for_each.iter().map(|entry| entry.ty)) {
            if !object_types.contains(&ty) {
                object_types.push(ty);
            }
        }
        // The first count is for the run's own table, and the others are for the table of each kind of object.
        let mut column_counts = vec![0; object_types.len() + 1];
        let mut layout = Layout::new(self.name.clone(), self.uids.clone(), self.input, self.new_input, object_types);
        layout.result_type = self.result.map(|(ty, _)| ty);
        let mut all_bindings = Vec::new();
        for position in 0..entries.len() {
            let (looked_up, mut problems) = Wiring::new(self, &layout, entries, position).look_up_types();
            entries[position].spec.looked_up = looked_up;
            let (kind, bindings) = Wiring::new(self, &layout, entries, position).wire(&mut problems);
            let entry = &entries[position];
            problems.extend(check_options(entry, kind.is_some()));
            mistakes.extend(problems.into_iter().map(|problem| entry.mistake(problem)));
            all_bindings.push(bindings);

            if let Some(switch) = &entry.switch {
                let otherwise = switch.otherwise.first().copied();
                layout.switches.push(SwitchLayout { position, arm_count: switch.arms.len(), otherwise });
            }
            let undoable_step = entry.undoes.or(entry.has_undo.then_some(position));
            let column_count = &mut column_counts[kind.map_or(0, |kind| kind + 1)];
            layout.push(ComponentLayout {
                id: entry.id.as_str().into(),
                family: entry.spec.signature.family,
                kind,
                column: *column_count,
                new_slots: entry.spec.returns.new_slots,
                products: entry.spec.signature.products.clone(),
                nested: entry.spec.origin == ComponentOrigin::Pipeline,
                path: entry.path.clone(),
                undoable_step: undoable_step.map(|step| entries[step].id.as_str().into()),
            });
            *column_count += 1;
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
        for (setting, value) in
            [("background_capacity", self.background_capacity), ("side_by_side", Some(self.side_by_side))]
        {
            if value == Some(0) {
                mistakes.push(Mistake::in_setting(self.location, Problem::Zero { setting }));
            }
        }
        mistakes
    }

    /// Finds each `for_each` that has no results to turn into objects, or whose type already has objects.
    fn check_for_each(&self, layout: &Layout) -> Vec<Mistake> {
        let mut mistakes = Vec::new();
        for (index, entry) in self.for_each.iter().enumerate() {
            let ty = entry.ty;
            let indexers = self.indexers.iter().map(|indexer| (indexer.object, indexer.location));
            let mut others =
                indexers.chain(self.for_each[..index].iter().map(|earlier| (earlier.ty, earlier.added_at)));
            let reason = if let Some((_, first)) = others.find(|&(other, _)| other == ty) {
                format!("objects of that type are already picked at {first}; give these a type of their own")
            } else if layout.producers(ResultKey::Type(ty.id), entry.before).is_empty() {
                let later = layout.producers(ResultKey::Type(ty.id), usize::MAX).first();
                let later_hint = later.map(|&at| format!("; `{}` does, but comes later", layout.components[at].id));
                let hint = later_hint.or_else(|| collection_hint(layout, entry.before, ty)).unwrap_or_default();
                format!("no earlier step makes that{hint}")
            } else {
                continue;
            };
            mistakes.push(Mistake::in_setting(entry.added_at, Problem::InvalidForEach { ty, reason }));
        }
        mistakes
    }

    /// Returns a mistake if a run could complete without the pipeline's result.
    fn check_result(&self, layout: &Layout, entries: &[ComponentEntry]) -> Option<Mistake> {
        let (ty, location) = self.result.filter(|&(ty, _)| ty != Type::of::<()>())?;
        let proof =
            ResultProof { layout, specs: entries.iter().map(|entry| &entry.spec).collect(), hooks: &self.hooks };
        Some(Mistake::in_setting(location, Problem::NoResult { ty, reason: proof.find_gap(ty, entries)? }))
    }
}
