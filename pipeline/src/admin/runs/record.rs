//! What is kept of one run.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::fmt::{self, Debug, Write};
use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use serde::Serialize;

use crate::admin::limits::TEXT_BYTES;
use crate::core::cut;
use crate::{Completion, Status};

#[derive(Clone, Serialize)]
pub(super) struct Run {
    pub id: u64,
    pub uid: String,
    pub author: String,
    pub tags: String,
    pub started_at: i64,
    pub input: Option<String>,
    #[serde(flatten)]
    pub span: Span,
    /// In the order in which they ended.
    pub calls: Vec<Call>,
    pub calls_left_out: u64,
}

#[derive(Clone, Serialize)]
pub(super) struct Call {
    pub component: usize,
    pub object: Option<usize>,
    #[serde(flatten)]
    pub span: Span,
    #[serde(flatten)]
    pub attempts: Attempts,
    pub results: usize,
    pub values: Vec<String>,
}

#[derive(Clone, Default, Serialize)]
pub(super) struct Attempts {
    pub attempts: Vec<Span>,
    pub attempt_count: u64,
}

/// In milliseconds, from the run's start.
#[derive(Clone, Serialize)]
pub(super) struct Span {
    pub start: f64,
    pub ms: f64,
    pub status: &'static str,
    pub error: Option<String>,
}

impl Span {
    pub const RUNNING: Self = Self { start: 0.0, ms: 0.0, status: "running", error: None };

    pub fn ending(at: Duration, &Completion { status, elapsed, error }: &Completion<'_>) -> Self {
        let error = error.map(|error| excerpt(format_args!("{error}")));
        Self { start: millis(at.saturating_sub(elapsed)), ms: millis(elapsed), status: word(status), error }
    }
}

pub(super) fn millis(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}

pub(in crate::admin) fn word(status: Status) -> &'static str {
    match status {
        Status::Recovered => "recovered",
        Status::Failed => "failed",
        Status::Cancelled => "cancelled",
        _ => "done",
    }
}

/// It stops formatting at the limit, so a large value costs no more than a small one.
pub(super) fn excerpt(text: fmt::Arguments<'_>) -> String {
    struct Bounded(String);

    impl Write for Bounded {
        fn write_str(&mut self, more: &str) -> fmt::Result {
            self.0.push_str(&more[..more.floor_char_boundary(2 * TEXT_BYTES)]);
            if self.0.len() > TEXT_BYTES { Err(fmt::Error) } else { Ok(()) }
        }
    }

    let mut start = Bounded(String::new());
    let _ = start.write_fmt(text);
    cut(&start.0, TEXT_BYTES)
}

type Show = fn(&dyn Any) -> Option<String>;

/// The types whose values are kept.
#[derive(Default)]
pub(in crate::admin) struct Revealed(RwLock<HashMap<TypeId, Show>>);

impl Revealed {
    pub fn add<T: Any + Debug>(&self) {
        let show: Show = |value| value.downcast_ref::<T>().map(|value| excerpt(format_args!("{value:?}")));
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(TypeId::of::<T>(), show);
    }

    pub(super) fn show(&self, value: &dyn Any) -> Option<String> {
        let show = *self.0.read().unwrap_or_else(PoisonError::into_inner).get(&value.type_id())?;
        show(value)
    }
}
