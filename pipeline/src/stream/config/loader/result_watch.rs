//! Warns of fields that a workflow reads after a join, and that none of the join's results has.
//!
//! A file input gives the same warning for its own records, but cannot tell which side of a join should have a field.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use crate::query::FieldWatch;
use crate::records::Value;
use crate::stream::observe::Monitor;

/// The warnings come after this many results, or else when the run ends.
const SAMPLE_RESULTS: u64 = 1000;

pub(super) struct ResultWatch {
    task: String,
    fields: Arc<OnceLock<BTreeSet<String>>>,
    monitor: Monitor,
    /// The watch, from the first result on, and the number of results that the watch has seen.
    progress: RefCell<(Option<FieldWatch>, u64)>,
}

impl ResultWatch {
    pub fn new(task: &str, fields: Arc<OnceLock<BTreeSet<String>>>, monitor: Monitor) -> Self {
        Self { task: task.to_owned(), fields, monitor, progress: RefCell::default() }
    }

    /// Looks at a result of the join, and returns that result.
    pub fn see(&self, result: Value) -> Value {
        let (watch, count) = &mut *self.progress.borrow_mut();
        if *count < SAMPLE_RESULTS {
            *count += 1;
            let names = self.fields.get().into_iter().flatten().map(String::as_str);
            watch.get_or_insert_with(|| FieldWatch::of_fields(names)).see(&result);
            if *count == SAMPLE_RESULTS {
                self.warn(watch.take(), "so far, ");
            }
        }
        result
    }

    fn warn(&self, watch: Option<FieldWatch>, prefix: &str) {
        for missing in watch.iter().flat_map(FieldWatch::missing) {
            self.monitor.warn(format!("task `{}`: after its join, {prefix}{missing}", self.task));
        }
    }
}

impl Drop for ResultWatch {
    fn drop(&mut self) {
        self.warn(self.progress.take().0, "");
    }
}
