//! Describes a built pipeline as plain data.

use crate::core::base::Type;
use crate::core::execute::{CircuitState, Pipeline, Plan, PlanNode, PlanStage};
use crate::core::results::ResultKey;
use crate::core::signature::{Parameter, Quantity, Signature, Source};

/// A pipeline as data, from [`Pipeline::describe`](crate::Pipeline::describe).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Description {
    /// The pipeline's name.
    pub name: String,
    /// The type of the pipeline's input.
    pub input: Type,
    /// The pipeline's components, in written order, and then the undos.
    pub components: Vec<ComponentDescription>,
    /// The data that flows into the components.
    pub flows: Vec<Flow>,
}

/// One component of a [`Description`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ComponentDescription {
    /// The component's id in this pipeline.
    pub id: String,
    /// The signature of the component's function.
    pub signature: Signature,
    /// The names of the component's wrappers, innermost first.
    pub wrappers: Vec<String>,
    /// The state of the component's circuit breaker at the time of the description.
    pub circuit: Option<CircuitState>,
    /// The text of the last error that the circuit breaker has counted as a failure.
    pub circuit_failure: Option<String>,
    /// The type of object that the component runs for, or `None` if it runs once.
    pub per_object: Option<Type>,
    /// The number of the component's `concurrently` group.
    pub group: Option<usize>,
    /// Whether the component has a condition.
    pub is_conditional: bool,
    /// Whether the component is a pinned step.
    pub is_pinned: bool,
    /// Whether the component is a background sink.
    pub is_background: bool,
    /// The most members in a batch, if the component is batched.
    pub batch_size: Option<usize>,
    /// The index of the step that this sink undoes. Such a sink runs only after a failure.
    pub undoes: Option<usize>,
    /// The names of the arms, such as `case 1` and `otherwise`, if the component is the step that chooses one.
    pub arms: Vec<String>,
    /// The innermost arm of a switch that the component is in.
    pub in_arm: Option<ArmReference>,
}

/// One arm of a switch in a [`Description`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArmReference {
    /// The index of the component that chooses the arm.
    pub switch: usize,
    /// The arm's index in that component's [`arms`](ComponentDescription::arms).
    pub arm: usize,
}

/// Data that can reach a parameter or a condition.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Flow {
    /// Where the data comes from.
    pub from: Origin,
    /// The index of the component that takes the data.
    pub to: usize,
    /// The parameter that takes the data, or that stands for the condition.
    pub parameter: Parameter,
}

/// The start of a [`Flow`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The run's input, or objects in it.
    Input,
    /// The component with that index.
    Component(usize),
    /// The runs that this one inherits from.
    Inherited,
}

impl<I, R> Pipeline<I, R> {
    /// Describes the pipeline's components, their wrappers and the data flow between them.
    pub fn describe(&self) -> Description {
        Description::of(self.plan())
    }
}

impl Description {
    pub(crate) fn of(plan: &Plan) -> Self {
        let layout = &plan.layout;
        let component = |node: &PlanNode| ComponentDescription {
            id: layout.components[node.position].id.to_string(),
            signature: node.spec.signature.clone(),
            wrappers: node.spec.options.wrappers.iter().map(|entry| entry.wrapper.name()).collect(),
            circuit: node.spec.options.wrappers.iter().find_map(|entry| entry.wrapper.circuit()),
            circuit_failure: node.spec.options.wrappers.iter().find_map(|entry| entry.wrapper.circuit_failure()),
            per_object: node.kind.map(|kind| layout.object_types[kind]),
            group: node.group,
            is_conditional: !node.spec.options.conditions.is_empty(),
            is_pinned: node.pinned,
            is_background: node.is_background(),
            batch_size: node.batcher.as_ref().map(|_| node.spec.options.batch.size()),
            undoes: node.undoes,
            arms: match layout.switches.iter().find(|switch| switch.position == node.position) {
                Some(switch) => (0..switch.arm_count).map(|index| switch.arm_name(index)).collect(),
                None => Vec::new(),
            },
            in_arm: layout.components[node.position]
                .path
                .last()
                .map(|arm| ArmReference { switch: layout.switches[arm.switch].position, arm: arm.index }),
        };
        let mut flows = Vec::new();
        for node in &plan.nodes {
            for &parameter in node.spec.reads() {
                for from in origins(plan, node, &parameter) {
                    flows.push(Flow { from, to: node.position, parameter });
                }
            }
        }
        let components = plan.nodes.iter().map(component).collect();
        Self { name: layout.name.to_string(), input: layout.input, components, flows }
    }
}

/// Returns every place from which data can reach a parameter.
fn origins(plan: &Plan, node: &PlanNode, parameter: &Parameter) -> Vec<Origin> {
    let always_yields = |at: usize| plan.nodes[at].spec.always_yields();
    let path = &plan.layout.components[node.position].path;
    let mut reaching_producers = plan.layout.reaching_producers(parameter, node.sees_before, path, always_yields);
    // An undo gets its own step's result, and never an earlier step's in its place.
    if let Some(step) = node.undoes.filter(|step| reaching_producers.contains(step)) {
        reaching_producers = vec![step];
    }
    let mut origins: Vec<_> = reaching_producers.iter().copied().map(Origin::Component).collect();
    match parameter.source {
        Source::Input => origins.push(Origin::Input),
        Source::Payload => origins.push(Origin::Component(0)),
        Source::Object => {
            let payload = plan.layout.payload_type();
            let indexers = plan.indexers.iter().filter(|indexer| indexer.object == parameter.ty);
            for indexer in indexers {
                origins.push(if Some(indexer.from) == payload { Origin::Component(0) } else { Origin::Input });
            }
            origins.dedup();
            for stage in &plan.stages {
                if let PlanStage::ForEach { kind, before } = *stage
                    && plan.layout.object_types[kind] == parameter.ty
                {
                    let producers = plan.layout.producers(ResultKey::Type(parameter.ty.id), before);
                    origins.extend(producers.iter().copied().map(Origin::Component));
                }
            }
        }
        Source::Latest(_)
            if parameter.quantity == Quantity::Many || !reaching_producers.iter().copied().any(always_yields) =>
        {
            origins.push(Origin::Inherited);
        }
        _ => {}
    }
    origins
}
