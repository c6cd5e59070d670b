//! Which parts of its messages a query reads, so that the rest need not be parsed and a missing one can be reported.

use std::collections::BTreeSet;

use crate::records::Text;

/// What an operator does with the parts of its input.
#[derive(Clone, Copy)]
pub enum Flow {
    /// It is the user's, and may read anything.
    Unknown,
    /// It reads only the topic and the clock.
    Ignores,
    /// It may read all of it.
    Consumes,
    /// Likewise, and emits an object with some of its entries.
    Prunes,
    /// It reads only its arguments, and emits its input.
    Passes,
    /// Likewise, but emits arrays of its inputs.
    Collects,
    /// It emits elements of its input.
    Picks,
    /// It reads only its arguments, and emits something new.
    Computes,
    /// Likewise, but the arguments are about the elements of its input.
    ComputesOverElements,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Field(Text),
    Elements,
}

/// Which part of a message the values at one place in a query are.
#[derive(Clone)]
pub enum Cursor {
    /// The part at this path, inside so many arrays that the query made.
    At { path: Vec<Part>, wrapped: usize },
    /// Something computed, or deeper than is worth following.
    Lost,
}

impl Default for Cursor {
    fn default() -> Self {
        Self::At { path: Vec::new(), wrapped: 0 }
    }
}

impl Cursor {
    pub fn is_at_whole(&self) -> bool {
        matches!(self, Self::At { path, .. } if path.is_empty())
    }

    fn descend(&mut self, part: Part) {
        match (&mut *self, part) {
            (Self::At { path, wrapped: 0 }, part) if path.len() < 16 => path.push(part),
            (Self::At { wrapped: wrapped @ 1.., .. }, Part::Elements) => *wrapped -= 1,
            _ => *self = Self::Lost,
        }
    }
}

#[derive(Clone, Default)]
pub struct Fields {
    /// Each ends in a field.
    pub paths: BTreeSet<Vec<Part>>,
    /// Whether fields that it does not name can matter.
    pub needs_whole: bool,
    /// Whether it has `meta` or an operator of the user's, which see the topic and the clock.
    pub reads_moment: bool,
}

impl Fields {
    pub fn enter(&mut self, cursor: &mut Cursor, field: &Text) {
        cursor.descend(Part::Field(field.clone()));
        if let Cursor::At { path, .. } = cursor {
            self.paths.insert(path.clone());
        }
    }

    pub fn consume(&mut self, cursor: &Cursor) {
        self.needs_whole |= cursor.is_at_whole();
    }

    /// Moves the cursor past an operator, and returns the one for its arguments.
    pub fn pass(&mut self, cursor: &mut Cursor, flow: Flow) -> Cursor {
        self.reads_moment |= matches!(flow, Flow::Unknown | Flow::Ignores);
        let mut inside = cursor.clone();
        match (flow, &mut *cursor) {
            (Flow::Unknown | Flow::Consumes | Flow::Prunes, _) => {
                self.consume(cursor);
                (inside, *cursor) = (Cursor::Lost, Cursor::Lost);
            }
            (Flow::Collects, Cursor::At { wrapped, .. }) => *wrapped += 1,
            (Flow::Passes | Flow::Collects, _) => {}
            (Flow::Picks, _) => cursor.descend(Part::Elements),
            (Flow::Computes | Flow::Ignores, _) => *cursor = Cursor::Lost,
            (Flow::ComputesOverElements, _) => {
                inside.descend(Part::Elements);
                *cursor = Cursor::Lost;
            }
        }
        inside
    }

    /// The message's own fields that are named. One may come more than once.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.paths
            .iter()
            .filter_map(|path| if let [Part::Field(name)] = &path[..] { Some(name.as_str()) } else { None })
    }
}
