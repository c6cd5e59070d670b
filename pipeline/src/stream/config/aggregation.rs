//! Connects an aggregation to a window of a workflow file, and turns its firings into JSON.

use super::group::JsonGroup;
use super::members::{DynMember, erase};
use crate::Error;
use crate::records::{Text, Value};
use crate::stream::builder::{Segments, Task};
use crate::stream::model::{Segment, into_json};
use crate::stream::operators::aggregation::{AggregationExt, Member, TimeReading};
use crate::stream::operators::{Aggregation, Firing, Trigger, Window};

/// A task whose incoming segments, outputs and groups are all JSON values.
pub(super) type JsonTask = Task<Value, Value, JsonGroup>;

/// The arguments that a window in a workflow file gives its aggregation.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct AggregationArguments<'a> {
    /// The second item of `aggregation = [name, field]`.
    pub field: Option<&'a str>,
    /// The window's `init`.
    pub init: Option<&'a Value>,
    /// The third item of `aggregation = [name, field, number]`, which only some built-in aggregations take.
    pub(super) parameter: Option<&'a Value>,
    pub(super) times: &'a TimeReading,
}

impl AggregationArguments<'_> {
    /// Fails if the window gives anything after the field.
    pub(super) fn expect_no_parameter(self) -> Result<(), Error> {
        if self.parameter.is_some() {
            return Err("this aggregation takes nothing after its field".into());
        }
        Ok(())
    }
}

/// An aggregation that a workflow file has named, before it is put to one of its two uses.
pub(super) trait JsonAggregation {
    /// Returns whether fields other than the one that the file names can matter to the aggregation.
    fn reads_all_fields(&self) -> bool;

    /// Makes it the only aggregation of a window.
    fn alone(self: Box<Self>) -> AttachWindow;

    /// Makes it one of several.
    fn into_member(self: Box<Self>) -> Box<dyn DynMember>;
}

/// Which fields of a record a built-in aggregation reads.
#[derive(PartialEq)]
pub(super) enum Reads {
    /// The field that the file names, if any.
    NamedField,
    AllFields,
}

/// Erases the type of a built-in aggregation.
pub(super) fn builtin<M>(member: M, reads: Reads) -> Box<dyn JsonAggregation>
where
    M: Member<Value, Output: Into<Value>, Value: Into<Value>>,
{
    Box::new(Builtin { member, reads })
}

/// A built-in aggregation. Its values are converted without serde, so that they keep their cells and currencies.
struct Builtin<M> {
    member: M,
    reads: Reads,
}

impl<M: Member<Value, Output: Into<Value>, Value: Into<Value>>> JsonAggregation for Builtin<M> {
    fn reads_all_fields(&self) -> bool {
        self.reads == Reads::AllFields
    }

    fn alone(self: Box<Self>) -> AttachWindow {
        attach(self.member.map(Into::<Value>::into))
    }

    fn into_member(self: Box<Self>) -> Box<dyn DynMember> {
        erase(self.member)
    }
}

/// An aggregation that the program has registered.
pub(super) struct Registered<A>(pub A);

impl<A: Aggregation<Value>> JsonAggregation for Registered<A> {
    fn reads_all_fields(&self) -> bool {
        true
    }

    fn alone(self: Box<Self>) -> AttachWindow {
        attach(self.0)
    }

    fn into_member(self: Box<Self>) -> Box<dyn DynMember> {
        erase(self.0.optional().map(|output| output.map(output_as_json)))
    }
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

static FIRING_KEYS: [Text; 5] = [
    Text::const_new("window"),
    Text::const_new("group"),
    Text::const_new("lower"),
    Text::const_new("upper"),
    Text::const_new("value"),
];

/// Converts a firing to an object, which has the field `late` only if the firing is late. The object takes over the
/// memory of `spare`, if that was a firing too.
fn as_json<V: Segment>(firing: Firing<JsonGroup, V>, spare: Option<Value>) -> Value {
    let Firing { window, group, lower, upper, value, late } = firing;
    let mut object = spare.unwrap_or_default();
    let [(_, window_field), (_, group_field), (_, lower_field), (_, upper_field), (_, value_field)] =
        object.reuse_as_object(&FIRING_KEYS)
    else {
        unreachable!("a firing has five fields");
    };
    window_field.set(window.into());
    group_field.set(group.into());
    if let (Some(lower), Some(upper)) = (lower, upper) {
        lower_field.set(lower.number().into());
        upper_field.set(upper.number().into());
    } else {
        lower_field.set(Value::Null);
        upper_field.set(Value::Null);
    }
    value_field.set(output_as_json(value));
    if late && let Value::Object(object) = &mut object {
        object.insert("late", true);
    }
    object
}

#[inline]
fn output_as_json<V: Segment>(output: V) -> Value {
    into_json(output).unwrap_or_else(|error| format!("not JSON: {error}").into())
}
