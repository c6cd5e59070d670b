//! The aggregate behind `partition-every`. It is here because `group-by` also ends a branch with it.

use std::mem;
use std::time::Duration;

use crate::query::{Aggregate, Unfit};
use crate::records::Value;

/// Collects the messages of each period into an array.
#[derive(Clone, Default)]
pub struct Collect(Vec<Value>);

impl Aggregate for Collect {
    fn add(&mut self, message: Value) -> Result<(), Unfit> {
        self.0.push(message);
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>) -> Result<Option<Value>, Unfit> {
        Ok(Some(mem::take(&mut self.0).into()))
    }

    fn remembers(&self) -> bool {
        false
    }
}
