//! Hands the JSON records that a workflow has finished with back to its file inputs.
//!
//! An input that overwrites a record with the same keys needs to allocate and free nothing. Each thread gets back the
//! records that it has worked on itself, because those are still in its cache.

use std::any::Any;
use std::mem;
use std::sync::Mutex;

use crate::core::lock;
use crate::records::Value;
use crate::stream::model::Item;
use crate::stream::operators::affinity::current_thread;

/// A thread that has this many spare records takes no more.
const ENOUGH_RECORDS: usize = 1024;

/// The finished records of each thread of a run.
#[derive(Default)]
pub(crate) struct SpareRecords {
    /// The records by their threads' numbers. Only a thread that has asked for records has an entry.
    by_thread: Mutex<Vec<Vec<Item<Value>>>>,
}

impl SpareRecords {
    /// Keeps the segments of a finished batch for this thread, if they are records and the thread needs more.
    pub fn offer<T: Any>(&self, mut batch: Vec<Item<T>>) {
        let Some(records) = (&mut batch as &mut dyn Any).downcast_mut::<Vec<Item<Value>>>() else { return };
        if let Some(thread) = current_thread().filter(|_| !records.is_empty())
            && let Some(spare) = lock(&self.by_thread).get_mut(thread)
            && spare.len() < ENOUGH_RECORDS
        {
            if spare.len() < records.len() {
                mem::swap(spare, records);
            }
            spare.append(records);
        }
    }

    /// Takes this thread's spare records, if it has any.
    pub fn take(&self) -> Vec<Item<Value>> {
        let Some(thread) = current_thread() else { return Vec::new() };
        let mut by_thread = lock(&self.by_thread);
        if by_thread.len() <= thread {
            by_thread.resize_with(thread + 1, Vec::new);
        }
        mem::take(&mut by_thread[thread])
    }
}
