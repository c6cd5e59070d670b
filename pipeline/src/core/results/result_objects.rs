//! Results that `for_each` has turned into objects. They stay in their slots, and are found again by their addresses.

use std::any::TypeId;

use super::search::{ObjectScope, ResultView};
use super::storage::{CallCell, Frame, ObjectSet, ResultKey, SharedFrame};
use crate::core::base::AnyValue;

/// The cell of one call in a frame.
#[derive(Clone, Copy)]
struct CellAddress {
    position: usize,
    row: usize,
}

/// Where one result is.
struct ResultAddress {
    /// The index in [`ResultObjects::nested_runs`] of the run that made the result.
    run: usize,
    cell: CellAddress,
    /// How many items of its call are newer.
    age: usize,
    /// The age of the call's oldest item. If that is gone, items have been taken out and the ages have shifted.
    oldest_age: usize,
}

/// The results of one type that a run has made so far, as objects.
pub(crate) struct ResultObjects {
    /// For each run that was searched, the cells that lead from the outermost frame to that run's frame.
    nested_runs: Vec<Vec<CellAddress>>,
    results: Vec<ResultAddress>,
}

impl ResultObjects {
    /// Finds the results of type `ty` from the steps before the position `before`, except those of discarded objects.
    pub fn find(frame: &Frame, ty: TypeId, before: usize) -> Self {
        let mut objects = Self { nested_runs: Vec::new(), results: Vec::new() };
        objects.add_run(frame, ty, before, Vec::new());
        objects
    }

    /// Adds the results in one frame, oldest first. `route` leads to that frame.
    fn add_run(&mut self, frame: &Frame, ty: TypeId, before: usize, route: Vec<CellAddress>) {
        let run = self.nested_runs.len();
        self.nested_runs.push(route);
        let view = ResultView { before, scope: ObjectScope::LiveObjects };
        for &position in frame.layout.producers(ResultKey::Type(ty), before) {
            let component = &frame.layout.components[position];
            for row in view.rows(frame, component) {
                let address = CellAddress { position, row: row.index };
                let cell = row.cell(component.column);
                let count = cell.results().count();
                for age in (0..count).rev() {
                    let Some(value) = cell.stored_item(age) else { continue };
                    if let Some(inner) = value.downcast_ref::<SharedFrame>() {
                        self.add_run(inner, ty, usize::MAX, [&self.nested_runs[run][..], &[address]].concat());
                    } else if value.type_id() == ty {
                        self.results.push(ResultAddress { run, cell: address, age, oldest_age: count - 1 });
                    }
                }
            }
        }
    }
}

impl CellAddress {
    fn cell_in(self, frame: &Frame) -> CallCell<'_> {
        let component = &frame.layout.components[self.position];
        frame.row(component.kind, self.row).cell(component.column)
    }
}

impl ObjectSet for ResultObjects {
    fn len(&self) -> usize {
        self.results.len()
    }

    fn get<'a>(&'a self, index: usize, mut frame: &'a Frame) -> Option<&'a AnyValue> {
        let ResultAddress { run, cell, age, oldest_age } = self.results[index];
        for outer_cell in &self.nested_runs[run] {
            frame = outer_cell.cell_in(frame).newest()?.downcast_ref::<SharedFrame>()?;
        }
        let cell = cell.cell_in(frame);
        cell.stored_item(oldest_age)?;
        cell.stored_item(age)
    }
}
