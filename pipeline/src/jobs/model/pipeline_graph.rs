//! A pipeline's graph as JSON. A worker registers it, so that a dashboard in another process can draw a job's run.

use serde_json::{Value, json};

use crate::core::join_with_commas;
use crate::{ComponentDescription, Description, Flow, Origin};

/// Returns the pipeline's components, and the flows of data between them.
pub(crate) fn pipeline_graph(description: &Description) -> Value {
    json!({
        "name": description.name,
        "input": description.input.to_string(),
        "components": description.components.iter().map(component_json).collect::<Value>(),
        "flows": description.flows.iter().map(flow_json).collect::<Value>(),
    })
}

/// Returns one edge of the graph: where a component's parameter gets its value from.
fn flow_json(flow: &Flow) -> Value {
    let from = match &flow.from {
        Origin::Input => json!("input"),
        Origin::Inherited => json!("inherited"),
        Origin::Component(index) => json!(index),
    };
    json!({ "from": from, "to": flow.to, "type": flow.parameter.ty.to_string() })
}

/// Returns one node of the graph.
fn component_json(component: &ComponentDescription) -> Value {
    let ComponentDescription { id, signature, wrappers, undoes, arms, .. } = component;
    let traits = [
        component.batch_size.map(|size| format!("batches of {size}")),
        component.is_background.then(|| "background".into()),
        component.per_object.map(|object| format!("for each {object}")),
        component.group.map(|_| "concurrent".into()),
        component.is_conditional.then(|| "conditional".into()),
        component.is_pinned.then(|| "pinned".into()),
    ];
    json!({
        "id": id,
        "family": signature.family.to_string(),
        "signature": signature.to_string(),
        "location": signature.location.to_string(),
        "makes": join_with_commas(signature.products.iter().map(|product| product.ty)),
        "wrappers": wrappers,
        "traits": traits.into_iter().flatten().collect::<Value>(),
        "undoes": undoes,
        "arms": arms,
        "in_arm": component.in_arm.map(|arm| json!({ "switch": arm.switch, "arm": arm.arm })),
    })
}
