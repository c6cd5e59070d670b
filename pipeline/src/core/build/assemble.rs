//! Turns a draft into a plan.

use std::mem;
use std::sync::Arc;

use super::builder::Draft;
use super::handoff::HandedOffSinks;
use super::roster::{self, Entrant};
use super::wiring::Wiring;
use super::{BuildError, Mistake, Problem, checks};
use crate::core::argument::Binding;
use crate::core::component::{ComponentSpec, Origin};
use crate::core::results::{AnyValue, Layout, Place};
use crate::core::run::{Dispatch, ErasedPipeline, Node, PipelineOwner, Plan, Shutdown, Stage};
use crate::core::sinks::{Background, Turns};
use crate::{Family, Source, Type};

impl Draft {
    pub fn assemble(mut self) -> Result<Plan, BuildError> {
        let mut mistakes = Vec::new();
        let mut entrants =
            roster::settle(mem::take(&mut self.entrants), mem::take(&mut self.replacements), &mut mistakes);
        for entrant in &mut entrants {
            self.complete(&mut entrant.spec);
            if let Some(handler) = entrant.spec.options.on_close.take() {
                self.on_close.insert(
                    0,
                    Box::pin(async move {
                        handler();
                        Ok(())
                    }),
                );
            }
        }
        let states = Vec::from_iter(self.states.iter().map(|(ty, state, _)| (*ty, state.clone())));
        let (layout, bindings) = self.lay_out(&entrants, &states, &mut mistakes);
        mistakes.extend(self.wrong_settings(&layout));
        let handed_off = HandedOffSinks::among(&entrants);
        for entrant in &mut entrants {
            // This starts workers, which only a sound pipeline may do.
            if mistakes.is_empty() {
                mistakes.extend(self.hand_off(entrant).err().map(|mistake| *mistake));
            }
        }
        if !mistakes.is_empty() {
            mistakes.sort_by_key(|mistake| mistake.location);
            return Err(BuildError::of_pipeline(self.name.to_string(), mistakes));
        }
        handed_off.warn_of_stranded_calls(&self.name);

        let mut nodes = Vec::with_capacity(entrants.len());
        for (entrant, bindings) in entrants.into_iter().zip(bindings) {
            nodes.push(self.node(entrant, bindings, &nodes, &layout));
        }
        let first_sink = nodes.partition_point(|node| node.spec.signature.family != Family::Sink);
        let sinks_are_immediate = nodes[first_sink..].iter().all(Node::is_immediate);
        let has_detached_steps = nodes.iter().any(|node| node.blocks() || node.spec.origin == Origin::Pipeline);
        #[cfg(feature = "metrics")]
        self.hooks.observers.push(Arc::new(crate::core::observe::Metrics::default()));

        let nested = nodes.iter().filter_map(|node| node.spec.inner());
        let inner_pipelines = nested
            .chain(self.hooks.recovery_pipelines().map(PipelineOwner::inner))
            .map(ErasedPipeline::claim)
            .collect();
        Ok(Plan {
            inner_pipelines,
            has_handed_off_sinks: !handed_off.is_empty(),
            is_immediate: nodes.iter().all(Node::is_immediate)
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
            states,
            hooks: self.hooks,
            deadline: self.deadline,
            background: Background::new(self.executor, self.background_capacity),
            shutdown: Shutdown::new(self.close_timeout, self.on_close),
        })
    }

    /// Gives the component's results their name, and the component the pipeline's defaults.
    fn complete(&self, ComponentSpec { signature, options, origin, .. }: &mut ComponentSpec) {
        if options.handlers.is_empty() {
            match signature.family {
                Family::Initializer => {}
                Family::Step => options.handlers.clone_from(&self.step_handlers),
                Family::Sink => options.handlers.clone_from(&self.sink_handlers),
            }
        }
        if let ([product], Family::Step) = (&mut signature.products[..], signature.family)
            && *origin != Origin::Pipeline
        {
            product.name.clone_from(&options.name);
            let default =
                self.evaluators.iter().rfind(|(ty, quantity, _)| (*ty, *quantity) == (product.ty, product.quantity));
            options.evaluator = options.evaluator.take().or(default.map(|(.., evaluator)| evaluator.clone()));
        }
    }

    fn lay_out(
        &self,
        entrants: &[Entrant],
        states: &[(Type, Arc<AnyValue>)],
        mistakes: &mut Vec<Mistake>,
    ) -> (Layout, Vec<Vec<Binding>>) {
        let mut kinds = Vec::new();
        for indexer in &self.indexers {
            if !kinds.contains(&indexer.object) {
                kinds.push(indexer.object);
            }
        }
        let mut cells_in_row = vec![0; kinds.len() + 1];
        let mut layout = Layout::new(self.name.clone(), self.uids.clone(), self.input, self.new_input, kinds);
        let mut all_bindings = Vec::new();
        for (position, entrant) in entrants.iter().enumerate() {
            let (earlier, later) = (&entrants[..position], &entrants[position + 1..]);
            let mut wiring = Wiring { layout: &layout, states, earlier, entrant, later, problems: Vec::new() };
            let (kind, bindings) = wiring.wire();
            let problems = wiring.problems.into_iter().chain(checks::misfits(entrant, kind.is_some()));
            mistakes.extend(problems.map(|problem| entrant.mistake(problem)));
            all_bindings.push(bindings);

            let cells = &mut cells_in_row[kind.map_or(0, |kind| kind + 1)];
            layout.push(Place {
                id: entrant.id.as_str().into(),
                family: entrant.spec.signature.family,
                kind,
                cell: mem::replace(cells, *cells + 1),
                new_slot: entrant.spec.new_slot,
                products: entrant.spec.signature.products.clone(),
                nested: entrant.spec.origin == Origin::Pipeline,
            });
        }
        (layout, all_bindings)
    }

    fn wrong_settings(&self, layout: &Layout) -> Vec<Mistake> {
        let mut mistakes = Vec::new();
        let payload = layout.payload_type();
        for indexer in
            self.indexers.iter().filter(|indexer| indexer.from != self.input && Some(indexer.from) != payload)
        {
            mistakes.push(Mistake::in_setting(indexer.location, Problem::NothingToIndex { from: indexer.from }));
        }
        for (index, &(ty, _, location)) in self.states.iter().enumerate() {
            if self.states[..index].iter().any(|(earlier, ..)| *earlier == ty) {
                mistakes.push(Mistake::in_setting(location, Problem::DuplicateState { ty }));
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

    fn node(&self, entrant: Entrant, bindings: Vec<Binding>, earlier: &[Node], layout: &Layout) -> Node {
        let Entrant { mut spec, group, .. } = entrant;
        let &Place { kind, cell, family, .. } = &layout.places[earlier.len()];
        let options = &mut spec.options;
        options.discard_on_error |= self.discard_on_error && kind.is_some() && family == Family::Step;
        let dispatch = match options.background {
            Some(true) if options.in_order => Dispatch::InOrder(Turns::default()),
            Some(true) => Dispatch::Background,
            _ => Dispatch::Foreground,
        };
        let is_direct = options.wrappers.is_empty() && !options.blocking && matches!(dispatch, Dispatch::Foreground);
        let mut node = Node {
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
        let peers = earlier.iter().rev().take_while(|peer| group.is_some() && peer.group == group).count();
        let peers = earlier[earlier.len() - peers..].iter().enumerate();
        node.waits_for = peers.filter(|(_, peer)| node.depends_on(peer)).map(|(index, _)| index).collect();
        node
    }
}

impl Node {
    fn depends_on(&self, earlier: &Node) -> bool {
        earlier.steers()
            || self.has_reading_wrapper()
            || self.spec.reads().any(|parameter| match parameter.search() {
                Some((_, key)) => earlier.spec.signature.products.iter().any(|product| key.matches(product)),
                None => parameter.source == Source::Run { reads_results: true },
            })
    }

    fn is_immediate(&self) -> bool {
        self.is_plain() && !self.spec.signature.is_async
    }
}

fn stages(nodes: &[Node], has_objects: bool) -> Vec<Stage> {
    let of = |nodes: &[Node]| {
        let together = nodes.chunk_by(|a, b| a.group == b.group && (a.group.is_some() || a.is_plain() == b.is_plain()));
        Vec::from_iter(together.map(|nodes| {
            let positions = nodes[0].position..nodes[0].position + nodes.len();
            match nodes[0].group {
                Some(_) => Stage::Group(positions),
                None if nodes[0].is_plain() => Stage::Plain(positions),
                None => Stage::Sequence(positions),
            }
        }))
    };
    if !has_objects {
        return of(nodes);
    }
    let (initializer, steps) = nodes.split_at(nodes.partition_point(|node| node.spec.signature.family != Family::Step));
    of(initializer).into_iter().chain([Stage::Index]).chain(of(steps)).collect()
}
