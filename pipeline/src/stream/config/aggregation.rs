//! Connects an aggregation to a window of a workflow file, and turns its firings into JSON.

use crate::records::{Object, Text, Value};
use crate::stream::builder::{Segments, Task};
use crate::stream::model::{Point, Segment, encode};
use crate::stream::operators::{Aggregation, Firing, Trigger, Window};

/// A task whose incoming segments, outputs and groups are all JSON values.
pub(super) type JsonTask = Task<Value, Value, Value>;

/// The arguments that a window in a workflow file gives its aggregation.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct AggregationArguments<'a> {
    /// The second item of `aggregation = [name, field]`.
    pub field: Option<&'a str>,
    /// The window's `init`.
    pub init: Option<&'a Value>,
}

/// Adds a window with its triggers to a task, and returns each trigger's firings.
pub(super) type AttachWindow = Box<dyn FnOnce(&JsonTask, Window<Value>, Vec<Trigger<Value>>) -> Vec<Segments<Value>>>;

/// Erases the type of an aggregation.
pub(super) fn attach<A: Aggregation<Value>>(aggregation: A) -> AttachWindow {
    Box::new(move |task, window, triggers| {
        let window = task.window(window, aggregation);
        triggers.into_iter().map(|trigger| window.trigger(trigger).converted(as_json)).collect()
    })
}

/// Converts a firing to an object, which has the field `late` only if the firing is late.
fn as_json<V: Segment>(Firing { window, group, lower, upper, value, late }: Firing<Value, V>) -> Value {
    let bound = |bound: Option<Point>| bound.map(Point::number).into();
    let value = encode(&value).unwrap_or_else(|error| format!("not JSON: {error}").into());
    let mut entries = vec![
        (const { Text::const_new("window") }, window.into()),
        (const { Text::const_new("group") }, group),
        (const { Text::const_new("lower") }, bound(lower)),
        (const { Text::const_new("upper") }, bound(upper)),
        (const { Text::const_new("value") }, value),
    ];
    if late {
        entries.push(("late".into(), true.into()));
    }
    Object::from_distinct(entries).into()
}
