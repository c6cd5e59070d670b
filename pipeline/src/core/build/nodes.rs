//! Makes the nodes and the stages of a plan, for a pipeline that has no mistakes.
//!
//! A *node* is a component with everything that a call needs resolved in advance. A *stage* is a part of a run that is
//! carried out in one way, such as a series of steps or one `concurrently` group.

use super::config::{ForEachEntry, PipelineConfig};
use super::entries::ComponentEntry;
use crate::core::execute::{ArmTest, Batcher, Binding, ComponentBody, Dispatch, InOrderQueue, PlanNode, PlanStage};
use crate::core::results::{ComponentLayout, Layout};
use crate::core::signature::Family;

impl PipelineConfig {
    /// Makes a node of each entry and its parameters' bindings.
    pub(super) fn nodes(
        &self,
        entries: Vec<ComponentEntry>,
        bindings: Vec<Vec<Binding>>,
        layout: &Layout,
    ) -> Vec<PlanNode> {
        let mut nodes: Vec<PlanNode> = Vec::with_capacity(entries.len());
        for (position, (entry, bindings)) in entries.into_iter().zip(bindings).enumerate() {
            if let Some(step) = entry.undoes {
                nodes[step].undo = Some(position);
                nodes[step].can_be_undone = true;
                nodes[step].needs_only_status = false;
            }
            nodes.push(self.node(entry, position, bindings, layout));
        }
        for group in nodes.chunk_by_mut(|a, b| a.group == b.group).filter(|chunk| chunk[0].group.is_some()) {
            order_group(group);
        }
        nodes
    }

    fn node(&self, entry: ComponentEntry, position: usize, bindings: Vec<Binding>, layout: &Layout) -> PlanNode {
        let sees_before = entry.sees_before(position);
        let ComponentEntry { mut spec, group, undoes, path, .. } = entry;
        let &ComponentLayout { kind, column, family, .. } = &layout.components[position];
        spec.options.discard_on_error |= self.discard_on_error && kind.is_some() && family == Family::Step;
        let options = &spec.options;
        let dispatch = match options.background {
            Some(true) if options.in_order => Dispatch::InOrder(InOrderQueue::default()),
            Some(true) => Dispatch::Background,
            _ => Dispatch::Foreground,
        };

        let mut wrappers = options.wrappers.clone();
        let mut batcher = None;
        let mut side_by_side = if family == Family::Step { self.side_by_side } else { 1 };
        if let ComponentBody::Batched(body) = &spec.body {
            let around_batch = wrappers.extract_if(.., |entry| entry.profile.cached_type.is_none()).collect();
            let in_order = matches!(dispatch, Dispatch::InOrder(_));
            batcher = Some(Box::new(Batcher::new(options.batch.clone(), body.clone(), around_batch, in_order)));
            side_by_side = options.batch.lane_capacity();
        }
        // An undo runs only for a call that was made, so its arm was chosen.
        let arm = path.last().filter(|_| undoes.is_none()).map(|arm| {
            let chooser = &layout.components[layout.switches[arm.switch].position];
            ArmTest { column: chooser.column, is_chosen_per_object: chooser.kind.is_some(), index: arm.index }
        });

        let mut node = PlanNode {
            position,
            sees_before,
            kind,
            column,
            bindings,
            wrappers,
            batcher,
            dispatch,
            is_conditional: arm.is_some() || !options.conditions.is_empty(),
            arm,
            group,
            waits_for: Vec::new(),
            group_reads_run: false,
            side_by_side: options.side_by_side.unwrap_or(side_by_side),
            pinned: options.pinned == Some(true),
            undo: None,
            undoes,
            can_be_undone: spec.nested_pipeline().is_some_and(|inner| inner.plan().leaves_work_to_undo()),
            runs_inline: false,
            is_bare_async: false,
            runs_when_deactivated: options.pinned == Some(true)
                || undoes.is_some()
                || (family == Family::Sink && kind.is_none()),
            needs_only_status: false,
            stores_directly: false,
            spec,
        };
        let is_on_this_task = !node.blocks() && node.batcher.is_none();
        node.runs_inline = is_on_this_task && !node.spec.signature.is_async && node.wrappers.is_empty();
        node.stores_directly = is_on_this_task
            && node.wrappers.iter().all(|entry| entry.profile.passes_success_on)
            && node.spec.options.evaluator.is_none()
            && node.spec.returns.parts.is_none();
        node.is_bare_async = is_on_this_task && node.spec.signature.is_async && node.wrappers.is_empty();
        node.needs_only_status = node.stores_directly && !node.can_be_undone;
        node
    }
}

/// Works out which steps of a group wait for which.
fn order_group(group: &mut [PlanNode]) {
    let reads_run = |node: &PlanNode| node.evaluates_with_run() || node.reads_run_on_error();
    let group_reads_run = group.iter().any(reads_run);
    for index in 0..group.len() {
        let waits_for = (0..index).filter(|&earlier| group[index].depends_on(&group[earlier])).collect();
        let node = &mut group[index];
        node.waits_for = waits_for;
        node.group_reads_run = group_reads_run;
        // Such an evaluator or handler may have to wait for the earlier steps.
        node.runs_inline &= !reads_run(node);
        node.is_bare_async &= !reads_run(node);
    }
}

/// Divides the initializer and the steps into stages. Indexers pick their objects after the initializer, since those
/// may be in its payload.
pub(super) fn stages(
    steps: &[PlanNode],
    has_indexers: bool,
    for_each: &[ForEachEntry],
    layout: &Layout,
) -> Vec<PlanStage> {
    let first_step = steps.partition_point(|node| node.spec.signature.family != Family::Step);
    let mut stages = Vec::new();
    let pick_objects = |stages: &mut Vec<PlanStage>, position: usize| {
        if has_indexers && position == first_step {
            stages.push(PlanStage::Index);
        }
        for entry in for_each.iter().filter(|entry| entry.before == position) {
            stages.extend(layout.kind_of(entry.ty).map(|kind| PlanStage::ForEach { kind, before: position }));
        }
    };
    for chunk in steps.chunk_by(|a, b| a.group.is_some() && a.group == b.group) {
        let position = chunk[0].position;
        pick_objects(&mut stages, position);
        let positions = position..position + chunk.len();
        // The steps of a group in which each waits for the one before it cannot overlap.
        let can_overlap = chunk.iter().enumerate().skip(1).any(|(index, node)| !node.waits_for.contains(&(index - 1)));
        match (chunk, stages.last_mut()) {
            ([PlanNode { kind: Some(_), .. }], _) => stages.push(PlanStage::PerObject(position)),
            _ if can_overlap || chunk.iter().any(|node| node.kind.is_some()) => {
                stages.push(PlanStage::Group(positions))
            }
            (_, Some(PlanStage::Series(series))) => series.end = positions.end,
            _ => stages.push(PlanStage::Series(positions)),
        }
    }
    pick_objects(&mut stages, steps.len());
    stages
}
