//! Finds results. Their order is that of the steps, then of the objects, then of a step's items, however the calls
//! overlapped in time.

use std::any::{Any, TypeId};
use std::ops::ControlFlow::{self, Break, Continue};
use std::{fmt, iter};

use super::{Ancestry, AnyValue, Frame, Key, Place, Row, SharedFrame, TakeError};
use crate::core::component::Type;
use crate::core::lineage::ComponentTag;

/// The part of a frame that a reader may see.
#[derive(Clone, Copy)]
pub(crate) struct View {
    /// Only steps before this position.
    pub before: usize,
    pub scope: Scope,
}

/// Whose results are seen, beside those of steps that run once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    EveryObject,
    LiveObjects,
    NoObject,
    Object { kind: usize, index: usize },
}

/// Which runs a search covers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Current,
    Inherited,
}

/// Sees each match, and breaks with the one that it wants.
type Visitor<'a, 'v> = dyn FnMut(Entry<'a>) -> ControlFlow<Entry<'a>> + 'v;

impl View {
    pub const WHOLE: Self = Self { before: usize::MAX, scope: Scope::EveryObject };

    /// Visits what this view sees of a run and its ancestors, newest first.
    pub fn search<'a>(
        self,
        frame: &'a Frame,
        ancestry: &'a Ancestry,
        reach: Reach,
        key: Key<'_>,
        visit: &mut Visitor<'a, '_>,
    ) -> ControlFlow<Entry<'a>> {
        self.search_frame(frame, key, visit)?;
        ancestry.iter().take_while(|_| reach == Reach::Inherited).try_for_each(|ancestor| {
            let scope = match (self.scope, ancestor.view.scope) {
                // The object for which an outer pipeline started this run.
                (_, own @ Scope::Object { .. }) => own,
                // To an object, every object of another run is a neighbour.
                (Scope::Object { .. }, _) => Scope::NoObject,
                (scope, _) => scope,
            };
            let view = View { scope, ..ancestor.view };
            view.search_frame(&ancestor.frame, key, &mut |entry| visit(Entry { is_current: false, ..entry }))
        })
    }

    fn search_frame<'a>(self, frame: &'a Frame, key: Key<'_>, visit: &mut Visitor<'a, '_>) -> ControlFlow<Entry<'a>> {
        for &position in frame.layout.producers(key, self.before).iter().rev() {
            let place = &frame.layout.places[position];
            for row in self.rows(frame, place).rev() {
                for value in row.cells[place.cell].kept().into_iter().flat_map(|slot| slot.newest_first()) {
                    match place.nested.then(|| value.downcast_ref::<SharedFrame>()).flatten() {
                        Some(inner) => self.of_inner_run().search_frame(inner, key, visit)?,
                        None => visit(Entry { frame, place, row, value, is_current: true })?,
                    }
                }
            }
        }
        Continue(())
    }

    fn rows<'a>(self, frame: &'a Frame, place: &Place) -> impl DoubleEndedIterator<Item = &'a Row> {
        let all = frame.rows(place.kind);
        let (rows, live_only) = match (place.kind, self.scope) {
            (None, _) | (_, Scope::EveryObject) => (all, false),
            (_, Scope::LiveObjects) => (all, true),
            (Some(theirs), Scope::Object { kind, index }) if theirs == kind => (&all[index..=index], false),
            _ => (&all[..0], false),
        };
        rows.iter().filter(move |row| !live_only || row.is_live_at(self.before))
    }

    fn of_inner_run(self) -> Self {
        if self.scope == Scope::EveryObject { Self::WHOLE } else { Self { scope: Scope::LiveObjects, ..Self::WHOLE } }
    }

    /// The newest match.
    pub fn newest<'a>(self, frame: &'a Frame, ancestry: &'a Ancestry, reach: Reach, key: Key<'_>) -> Option<Entry<'a>> {
        self.search(frame, ancestry, reach, key, &mut Break).break_value()
    }

    /// What `pick` takes from each match, oldest first.
    pub fn all<'a, T>(
        self,
        frame: &'a Frame,
        ancestry: &'a Ancestry,
        reach: Reach,
        key: Key<'_>,
        mut pick: impl FnMut(Entry<'a>) -> Option<T>,
    ) -> Vec<T> {
        let mut picked = Vec::new();
        let _ = self.search(frame, ancestry, reach, key, &mut |entry| {
            picked.extend(pick(entry));
            Continue(())
        });
        picked.reverse();
        picked
    }
}

impl SharedFrame {
    /// Moves results of type `T` out, newest first, until `taken` has `limit`.
    pub fn take<T: Any + Send + Sync>(&mut self, limit: usize, taken: &mut Vec<T>) -> Result<(), TakeError> {
        let key = Key::Type(TypeId::of::<T>());
        if View::WHOLE.search_frame(self, key, &mut Break).is_continue() {
            return Ok(());
        }
        let layout = self.layout.clone();
        let frame = self.get_mut().ok_or(TakeError::Shared)?;
        for place in layout.producers(key, usize::MAX).iter().rev().map(|&at| &layout.places[at]) {
            let cells = frame.rows_mut(place.kind).iter_mut().rev().map(|row| &mut row.cells[place.cell]);
            for cell in cells.filter(|cell| cell.kept().is_some()) {
                match cell.slot.get_mut::<SharedFrame>() {
                    Some(inner) => inner.take(limit, taken)?,
                    None => taken.extend(iter::from_fn(|| cell.slot.pop()).take(limit - taken.len())),
                }
                if taken.len() == limit {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

/// One result, with its lineage.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    frame: &'a Frame,
    place: &'a Place,
    row: &'a Row,
    pub(crate) value: &'a AnyValue,
    is_current: bool,
}

impl<'a> Entry<'a> {
    /// The result, if it is a `T`.
    pub fn get<T: Any>(&self) -> Option<&'a T> {
        self.value.downcast_ref()
    }

    /// The result's type.
    pub fn ty(&self) -> Type {
        self.place.products[0].ty
    }

    /// The result's name.
    pub fn name(&self) -> Option<&'a str> {
        self.place.products[0].name.as_deref()
    }

    /// The call that made it.
    pub fn tag(&self) -> &'a ComponentTag {
        self.frame.tag_of(self.place, self.row)
    }

    /// The object that it was made for, if that is a `T`.
    pub fn object<T: Any>(&self) -> Option<&'a T> {
        self.row.object(self.frame)?.downcast_ref()
    }

    /// Whether this run made it, rather than one that it inherits from.
    pub fn is_current(&self) -> bool {
        self.is_current
    }
}

impl fmt::Debug for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from `{}`", self.ty(), self.place.id)
    }
}
