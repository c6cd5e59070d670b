//! Finds results. Their order is that of the steps, then of the objects, then of a step's items, however the calls
//! overlapped in time.

use std::any::{Any, TypeId};
use std::ops::ControlFlow;
use std::ops::ControlFlow::{Break, Continue};
use std::{fmt, iter};

use super::ancestry::Ancestry;
use super::output::TakeError;
use super::storage::{CallRow, ComponentLayout, Frame, ResultKey, SearchRange, SharedFrame};
use crate::core::base::{AnyValue, Type};
use crate::core::lineage::ComponentTag;

/// The part of a frame that a reader may see.
#[derive(Clone, Copy)]
pub(crate) struct ResultView {
    /// Only the results of steps before this position are seen.
    pub before: usize,
    pub scope: ObjectScope,
}

/// Which objects' results a view includes. Results of steps that run once are always included.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ObjectScope {
    EveryObject,
    /// The objects that have not been discarded.
    LiveObjects,
    NoObject,
    Object {
        kind: usize,
        index: usize,
    },
}

/// A callback that sees each match, and breaks with the one that it wants.
type Visitor<'a, 'v> = dyn FnMut(Entry<'a>) -> ControlFlow<Entry<'a>> + 'v;

impl ResultView {
    /// The view of everything in a frame.
    pub const WHOLE: Self = Self { before: usize::MAX, scope: ObjectScope::EveryObject };

    /// Visits what this view sees of a run and its ancestors, newest first.
    pub fn search<'a>(
        self,
        frame: &'a Frame,
        ancestry: &'a Ancestry,
        range: SearchRange,
        key: ResultKey<'_>,
        visit: &mut Visitor<'a, '_>,
    ) -> ControlFlow<Entry<'a>> {
        self.search_frame(frame, key, visit)?;
        if range == SearchRange::Current {
            return Continue(());
        }
        for ancestor in ancestry.iter() {
            let scope = match (self.scope, ancestor.view.scope) {
                // An outer pipeline started this run for that object, so the object's results are visible.
                (_, own @ ObjectScope::Object { .. }) => own,
                // A call for an object sees no other object's results, and those of another run are all others.
                (ObjectScope::Object { .. }, _) => ObjectScope::NoObject,
                (scope, _) => scope,
            };
            let view = ResultView { scope, ..ancestor.view };
            view.search_frame(&ancestor.frame, key, &mut |entry| visit(Entry { is_current: false, ..entry }))?;
        }
        Continue(())
    }

    /// Visits the matches in one frame, newest first, and descends into the frames of nested runs.
    fn search_frame<'a>(
        self,
        frame: &'a Frame,
        key: ResultKey<'_>,
        visit: &mut Visitor<'a, '_>,
    ) -> ControlFlow<Entry<'a>> {
        for &position in frame.layout.producers(key, self.before).iter().rev() {
            let component = &frame.layout.components[position];
            for row in self.rows(frame, component).rev() {
                for value in row.cell(component.column).results() {
                    let nested_frame = if component.nested { value.downcast_ref::<SharedFrame>() } else { None };
                    match (nested_frame, key) {
                        (Some(inner), _) => self.of_nested_run().search_frame(inner, key, visit)?,
                        // The step returns a `Spread`, and this is another of its elements.
                        (None, ResultKey::Type(wanted))
                            if component.products.len() > 1 && value.type_id() != wanted => {}
                        (None, _) => visit(Entry { frame, component, row, value, is_current: true })?,
                    }
                }
            }
        }
        Continue(())
    }

    /// Returns the rows in which this view sees a component's results.
    pub(super) fn rows<'a>(
        self,
        frame: &'a Frame,
        component: &ComponentLayout,
    ) -> impl DoubleEndedIterator<Item = CallRow<'a>> + use<'a> {
        let kind = component.kind;
        let all = 0..frame.row_count(kind);
        let (indexes, live_only) = match (kind, self.scope) {
            (None, _) | (_, ObjectScope::EveryObject) => (all, false),
            (_, ObjectScope::LiveObjects) => (all, true),
            (Some(theirs), ObjectScope::Object { kind, index }) if theirs == kind => (index..index + 1, false),
            _ => (0..0, false),
        };
        indexes.map(move |index| frame.row(kind, index)).filter(move |row| !live_only || row.is_live_at(self.before))
    }

    /// Returns the view of a nested run's frame. It includes discarded objects only if this view does.
    fn of_nested_run(self) -> Self {
        if self.scope == ObjectScope::EveryObject {
            Self::WHOLE
        } else {
            Self { scope: ObjectScope::LiveObjects, ..Self::WHOLE }
        }
    }

    /// Returns the newest match.
    pub fn newest<'a>(
        self,
        frame: &'a Frame,
        ancestry: &'a Ancestry,
        range: SearchRange,
        key: ResultKey<'_>,
    ) -> Option<Entry<'a>> {
        self.search(frame, ancestry, range, key, &mut Break).break_value()
    }

    /// Returns the newest result of that type in this run. The usual place, the last step that makes results, is tried
    /// before a search.
    #[inline]
    pub fn newest_current(self, frame: &Frame, ty: TypeId) -> Option<&AnyValue> {
        if let Some(last) = frame.layout.last_single_result.filter(|last| last.ty == ty && last.position < self.before)
            && let Some(value) = frame.root().cell(last.column).newest()
        {
            return Some(value);
        }
        Some(self.search_frame(frame, ResultKey::Type(ty), &mut Break).break_value()?.value)
    }

    /// Collects what `pick` takes from each match, oldest first.
    pub fn all<'a, T>(
        self,
        frame: &'a Frame,
        ancestry: &'a Ancestry,
        range: SearchRange,
        key: ResultKey<'_>,
        mut pick: impl FnMut(Entry<'a>) -> Option<T>,
    ) -> Vec<T> {
        let mut picked = Vec::new();
        let _ = self.search(frame, ancestry, range, key, &mut |entry| {
            picked.extend(pick(entry));
            Continue(())
        });
        picked.reverse();
        picked
    }
}

impl Frame {
    /// Returns the results of the last step, oldest first. For a nested pipeline, these are its own last step's.
    #[cfg(feature = "stream")]
    pub fn last_results(&self) -> Vec<&AnyValue> {
        let Some(last) = self.layout.last_step() else { return Vec::new() };
        let mut results = Vec::new();
        for result in self.rows(last.kind).rev().flat_map(|row| row.cell(last.column).results()) {
            match result.downcast_ref::<SharedFrame>() {
                Some(inner) => results.extend(inner.last_results().into_iter().rev()),
                None => results.push(result),
            }
        }
        results.reverse();
        results
    }
}

impl SharedFrame {
    /// Moves results of type `T` out and hands them to `keep`, newest first, until it breaks.
    pub fn take<T: Any + Send + Sync>(
        &mut self,
        keep: &mut dyn FnMut(T) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, TakeError> {
        let key = ResultKey::Type(TypeId::of::<T>());
        let Some(frame) = self.get_mut() else {
            let is_missing = ResultView::WHOLE.search_frame(self, key, &mut Break).is_continue();
            return if is_missing { Ok(Continue(())) } else { Err(TakeError::Shared) };
        };
        let mut before = usize::MAX;
        while let Some(&position) = frame.layout.producers(key, before).last() {
            before = position;
            let ComponentLayout { kind, column, nested, .. } = frame.layout.components[position];
            let Some(table) = frame.table_mut(kind) else { continue };
            for row in (0..table.row_count()).rev() {
                if !table.row(row).cell(column).has_succeeded() {
                    continue;
                }
                let slots = table.slots_mut(row, column);
                let flow = match if nested { slots.get_mut::<SharedFrame>(row) } else { None } {
                    Some(inner) => inner.take(keep)?,
                    None => iter::from_fn(|| slots.pop(row)).try_for_each(&mut *keep),
                };
                if flow.is_break() {
                    return Ok(flow);
                }
            }
        }
        Ok(Continue(()))
    }
}

/// One result, with its lineage.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    frame: &'a Frame,
    component: &'a ComponentLayout,
    row: CallRow<'a>,
    pub(crate) value: &'a AnyValue,
    is_current: bool,
}

impl<'a> Entry<'a> {
    /// Returns the result, if it is a `T`.
    pub fn get<T: Any>(&self) -> Option<&'a T> {
        self.value.downcast_ref()
    }

    /// Returns the result's type.
    pub fn ty(&self) -> Type {
        let products = &self.component.products;
        products.iter().find(|product| product.ty.id == self.value.type_id()).unwrap_or(&products[0]).ty
    }

    /// Returns the result's name.
    pub fn name(&self) -> Option<&'a str> {
        self.component.products[0].name.as_deref()
    }

    /// Returns the tag of the call that made the result.
    pub fn tag(&self) -> &'a ComponentTag {
        self.frame.tag_of(self.component, self.row)
    }

    /// Returns the object that the result was made for, if that is a `T`.
    pub fn object<T: Any>(&self) -> Option<&'a T> {
        self.row.object(self.frame)?.downcast_ref()
    }

    /// Returns whether this run made the result, rather than a run that it inherits from.
    pub fn is_current(&self) -> bool {
        self.is_current
    }
}

impl fmt::Debug for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from `{}`", self.ty(), self.component.id)
    }
}
