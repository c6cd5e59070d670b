use super::{ComponentDescription, Description, Origin};
use crate::{Family, Quantity, Source};

impl Description {
    /// The data flow as a Mermaid flowchart. A dotted arrow feeds an optional parameter.
    pub fn to_mermaid(&self) -> String {
        let mut lines = vec!["flowchart TD".to_owned(), format!("  input([\"{}\"])", escaped(&self.input.to_string()))];
        if self.flows.iter().any(|flow| flow.from == Origin::Inherited) {
            lines.push("  inherited([\"earlier runs\"])".to_owned());
        }
        let numbered = Vec::from_iter(self.components.iter().enumerate());
        for together in numbered.chunk_by(|(_, a), (_, b)| a.group == b.group) {
            let nodes = together.iter().map(|&(index, component)| node(index, component));
            match together[0].1.group {
                None => lines.extend(nodes),
                Some(group) => {
                    lines.push(format!("  subgraph g{group} [concurrently]"));
                    lines.extend(nodes.map(|node| format!("  {node}")));
                    lines.push("  end".to_owned());
                }
            }
        }
        lines.extend(self.flows.iter().map(|flow| {
            let from = match flow.from {
                Origin::Input => "input".to_owned(),
                Origin::Inherited => "inherited".to_owned(),
                Origin::Component(index) => format!("c{index}"),
            };
            let arrow = if flow.parameter.quantity == Quantity::Optional { "-.->" } else { "-->" };
            let label = match flow.parameter.source {
                Source::Current(Some(name)) | Source::Latest(Some(name)) => format!("{name}: {}", flow.parameter.ty),
                _ => flow.parameter.ty.to_string(),
            };
            format!("  {from} {arrow}|\"{}\"| c{}", escaped(&label), flow.to)
        }));
        lines.join("\n") + "\n"
    }
}

fn node(index: usize, component: &ComponentDescription) -> String {
    let flags = [
        (component.is_conditional, "conditional"),
        (component.is_pinned, "pinned"),
        (component.is_background, "background"),
    ];
    let mut lines = vec![component.id.clone()];
    lines.extend(component.per_object.map(|object| format!("per {object}")));
    lines.extend(flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag.to_owned()));
    lines.extend(component.wrappers.iter().cloned());
    let label = Vec::from_iter(lines.iter().map(|line| escaped(line))).join("<br>");
    match component.signature.family {
        Family::Initializer => format!("  c{index}[/\"{label}\"/]"),
        Family::Step => format!("  c{index}[\"{label}\"]"),
        Family::Sink => format!("  c{index}[(\"{label}\")]"),
    }
}

/// Spells all but plain characters as entity codes, so that an id cannot become markup.
pub(crate) fn escaped(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || " _-.,:()".contains(c);
    text.chars().map(|c| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) }).collect()
}
