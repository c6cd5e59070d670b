//! Writes Mermaid flowcharts. Pipelines and workflows are both drawn through this.

/// The direction in which a flowchart's arrows point.
#[derive(Clone, Copy)]
pub(crate) enum Direction {
    TopDown,
    #[cfg(feature = "stream")]
    LeftToRight,
}

/// The outline of a node.
#[derive(Clone, Copy)]
pub(crate) enum NodeShape {
    Rectangle,
    Stadium,
    Parallelogram,
    Cylinder,
    Diamond,
    #[cfg(feature = "stream")]
    Hexagon,
    #[cfg(feature = "stream")]
    Circle,
}

/// The kind of line between two nodes.
#[derive(Clone, Copy)]
pub(crate) enum LinkStyle {
    Arrow,
    DottedArrow,
    #[cfg(feature = "stream")]
    Line,
}

/// A flowchart that is being written. Node ids must be plain words, while labels may be any text.
pub(crate) struct Flowchart {
    lines: Vec<String>,
    depth: usize,
}

impl Flowchart {
    pub fn new(direction: Direction) -> Self {
        let heading = match direction {
            Direction::TopDown => "flowchart TD",
            #[cfg(feature = "stream")]
            Direction::LeftToRight => "flowchart LR",
        };
        Self { lines: vec![heading.to_owned()], depth: 1 }
    }

    /// Adds a node whose label has the given lines.
    pub fn node(&mut self, id: &str, shape: NodeShape, label: &[impl AsRef<str>]) {
        let (open, close) = match shape {
            NodeShape::Rectangle => ("[", "]"),
            NodeShape::Stadium => ("([", "])"),
            NodeShape::Parallelogram => ("[/", "/]"),
            NodeShape::Cylinder => ("[(", ")]"),
            NodeShape::Diamond => ("{", "}"),
            #[cfg(feature = "stream")]
            NodeShape::Hexagon => ("{{", "}}"),
            #[cfg(feature = "stream")]
            NodeShape::Circle => ("((", "))"),
        };
        let lines: Vec<String> = label.iter().map(|line| escape(line.as_ref())).collect();
        self.push(&format!("{id}{open}\"{}\"{close}", lines.join("<br>")));
    }

    /// Joins two nodes. An empty label is left out.
    pub fn link(&mut self, from: &str, to: &str, style: LinkStyle, label: &str) {
        let line = match style {
            LinkStyle::Arrow => "-->",
            LinkStyle::DottedArrow => "-.->",
            #[cfg(feature = "stream")]
            LinkStyle::Line => "---",
        };
        if label.is_empty() {
            self.push(&format!("{from} {line} {to}"));
        } else {
            self.push(&format!("{from} {line}|\"{}\"| {to}", escape(label)));
        }
    }

    /// Draws a frame around the nodes that `add_nodes` adds. The title must be plain words.
    pub fn subgraph(&mut self, id: &str, title: &str, add_nodes: impl FnOnce(&mut Self)) {
        self.push(&format!("subgraph {id} [{title}]"));
        self.depth += 1;
        add_nodes(self);
        self.depth -= 1;
        self.push("end");
    }

    /// Returns the flowchart's text, without a final line break.
    pub fn finish(self) -> String {
        self.lines.join("\n")
    }

    fn push(&mut self, line: &str) {
        self.lines.push("  ".repeat(self.depth) + line);
    }
}

/// Writes all but plain characters as entity codes, so that a user's text cannot become markup.
fn escape(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || " _-.,:()".contains(c);
    text.chars().map(|c| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) }).collect()
}
