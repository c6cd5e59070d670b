//! Draws a pipeline's description as a flowchart.

use super::describe::{ArmReference, ComponentDescription, Description, Flow, Origin};
use super::mermaid::{Direction, Flowchart, LinkStyle, NodeShape};
use crate::core::signature::{Family, Quantity, Source};

impl Description {
    /// Draws the data flow as a Mermaid flowchart. A dotted arrow feeds an optional parameter, or leads from a step to
    /// its undo. Each arm of a switch has a frame.
    pub fn to_mermaid(&self) -> String {
        let mut chart = Flowchart::new(Direction::TopDown);
        chart.node("input", NodeShape::Stadium, &[self.input.to_string()]);
        if self.flows.iter().any(|flow| flow.from == Origin::Inherited) {
            chart.node("inherited", NodeShape::Stadium, &["earlier runs"]);
        }
        self.add_components(&mut chart, None);
        for flow in &self.flows {
            add_flow(&mut chart, flow);
        }
        for (index, component) in self.components.iter().enumerate() {
            for arm in 0..component.arms.len() {
                chart.link(&format!("c{index}"), &format!("c{index}a{arm}"), LinkStyle::Arrow, "");
            }
            if let Some(step) = component.undoes {
                chart.link(&format!("c{step}"), &format!("c{index}"), LinkStyle::DottedArrow, "undo");
            }
        }
        chart.finish() + "\n"
    }

    /// Adds the nodes of the components that stand directly in `arm`, or outside all switches, and of the arms inside.
    fn add_components(&self, chart: &mut Flowchart, arm: Option<ArmReference>) {
        let numbered: Vec<_> =
            self.components.iter().enumerate().filter(|(_, component)| component.in_arm == arm).collect();
        for group in numbered.chunk_by(|(_, a), (_, b)| a.group == b.group) {
            let add_nodes = |chart: &mut Flowchart| {
                for &(index, component) in group {
                    add_component(chart, index, component);
                    for (arm, name) in component.arms.iter().enumerate() {
                        let inner = Some(ArmReference { switch: index, arm });
                        chart.subgraph(&format!("c{index}a{arm}"), name, |chart| self.add_components(chart, inner));
                    }
                }
            };
            let (_, first) = group[0];
            match first.group {
                None => add_nodes(chart),
                Some(number) => chart.subgraph(&format!("g{number}"), "concurrently", add_nodes),
            }
        }
    }
}

/// Adds a component's node, whose label lists its id, its options and its wrappers.
fn add_component(chart: &mut Flowchart, index: usize, component: &ComponentDescription) {
    let mut label = vec![component.id.clone()];
    if let Some(object) = component.per_object {
        label.push(format!("per {object}"));
    }
    if let Some(size) = component.batch_size {
        label.push(format!("batches of {size}"));
    }
    let flags = [
        (component.is_conditional, "conditional"),
        (component.is_pinned, "pinned"),
        (component.is_background, "background"),
    ];
    for (is_set, flag) in flags {
        if is_set {
            label.push(flag.to_owned());
        }
    }
    label.extend(component.wrappers.iter().cloned());
    let shape = match component.signature.family {
        Family::Initializer => NodeShape::Parallelogram,
        Family::Step if !component.arms.is_empty() => NodeShape::Diamond,
        Family::Step => NodeShape::Rectangle,
        Family::Sink => NodeShape::Cylinder,
    };
    chart.node(&format!("c{index}"), shape, &label);
}

/// Adds an arrow that is labelled with the type of the data.
fn add_flow(chart: &mut Flowchart, flow: &Flow) {
    let from = match flow.from {
        Origin::Input => "input".to_owned(),
        Origin::Inherited => "inherited".to_owned(),
        Origin::Component(index) => format!("c{index}"),
    };
    let style = if flow.parameter.quantity == Quantity::Optional { LinkStyle::DottedArrow } else { LinkStyle::Arrow };
    let label = match flow.parameter.source {
        Source::Current(Some(name)) | Source::Latest(Some(name)) => format!("{name}: {}", flow.parameter.ty),
        _ => flow.parameter.ty.to_string(),
    };
    chart.link(&from, &format!("c{}", flow.to), style, &label);
}
