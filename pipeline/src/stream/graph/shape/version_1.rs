//! Reads the text in which version 1 described a workflow. That wording is a released format, and never changes.

use std::collections::BTreeMap;

use super::{InputShape, TriggerShape, WindowShape, WorkflowShape};
use crate::records::parse_duration;
use crate::stream::model::{Distance, Point, WindowKey};
use crate::stream::operators::{Computation, TriggerKind, WindowKind};

impl WorkflowShape {
    /// Takes entries such as "input \`in\`" with "number 1, file in.jsonl". Returns `None` if one cannot be read.
    pub fn of_version_1(entries: &BTreeMap<String, String>) -> Option<Self> {
        let mut shape = Self::default();
        let mut inputs = BTreeMap::new();
        for (subject, text) in entries {
            if subject == "the number of partitions" {
                shape.partitions = Some(text.parse().ok()?);
                continue;
            }
            let (kind, name) = subject.strip_suffix('`')?.split_once(" `")?;
            let name = name.to_owned();
            match kind {
                "input" => {
                    let (number, source) = text.strip_prefix("number ")?.split_once(", ")?;
                    inputs.insert(number.parse::<usize>().ok()?, InputShape { name, source: source.into() });
                }
                "the join of" => {
                    shape.joins.insert(name, text.strip_prefix("by ")?.into());
                }
                "the uniqueness of" => {
                    shape.ids.insert(name, text.strip_prefix("by ")?.into());
                }
                "window" => {
                    shape.windows.insert(name, parse_window(text)?);
                }
                _ => return None,
            }
        }
        shape.inputs = inputs.into_values().collect();
        Some(shape)
    }
}

/// Reads "KIND[ from KEY][, lateness DISTANCE], PURPOSE, on \`TASK\`[ by GROUP], TRIGGERS".
fn parse_window(text: &str) -> Option<WindowShape> {
    let (mut extents, rest) = text.split_once(", ")?;
    let origin = take_last(&mut extents, " from ").map_or(Some(Point::default()), parse_point)?;
    let (allowed_lateness, rest) = match rest.strip_prefix("lateness ").and_then(|rest| rest.split_once(", ")) {
        Some((lateness, rest)) => (Some(parse_distance(lateness)?), rest),
        None => (None, rest),
    };
    let (purpose, mut rest) = rest.split_once(", on `")?;
    let mut triggers = Vec::new();
    while let Some((before, trigger)) = last_trigger(rest) {
        triggers.insert(0, trigger);
        rest = before;
    }
    let (task, group) = match rest.split_once("` by ") {
        Some((task, group)) => (task, Some(group.into())),
        None => (rest.strip_suffix('`')?, None),
    };
    Some(WindowShape {
        time_zone: None,
        task: task.into(),
        group,
        kind: parse_kind(extents)?,
        origin,
        computation: parse_computation(purpose),
        allowed_lateness,
        triggers,
    })
}

/// Cuts the text at the last `marker`, and returns what followed that.
fn take_last<'a>(text: &mut &'a str, marker: &str) -> Option<&'a str> {
    let (before, after) = text.rsplit_once(marker)?;
    *text = before;
    Some(after)
}

/// Reads "fixed RANGE", "sliding RANGE by SLIDE", "session with gap GAP" or "global".
fn parse_kind(text: &str) -> Option<WindowKind> {
    Some(match text.split(' ').collect::<Vec<_>>()[..] {
        ["fixed", range] => WindowKind::Sliding { range: parse_distance(range)?, slide: parse_distance(range)? },
        ["sliding", range, "by", slide] => {
            WindowKind::Sliding { range: parse_distance(range)?, slide: parse_distance(slide)? }
        }
        ["session", "with", "gap", gap] => WindowKind::Session { gap: parse_distance(gap)? },
        ["global"] => WindowKind::Global,
        _ => return None,
    })
}

/// Reads a workflow file's keys, or else the name of an aggregation in Rust.
fn parse_computation(purpose: &str) -> Computation {
    let Some(mut keys) = purpose.strip_prefix("aggregation ") else {
        return Computation { aggregation: purpose.into(), key: None, init: None };
    };
    take_last(&mut keys, ", time-unit ");
    take_last(&mut keys, ", time-format ");
    let init = take_last(&mut keys, ", init ").map(String::from);
    let key = take_last(&mut keys, ", window-key ").map(String::from);
    Computation { aggregation: keys.into(), key, init }
}

/// Reads ", ON[ after DELAY], REFINEMENT[, all extents]" at the end of the text, and also returns what comes before it.
fn last_trigger(text: &str) -> Option<(&str, TriggerShape)> {
    let mut rest = text.strip_suffix(", all extents").unwrap_or(text);
    let discards = match take_last(&mut rest, ", ")? {
        "discarding" => true,
        "accumulating" => false,
        _ => return None,
    };
    let mut when = take_last(&mut rest, ", ")?;
    let delay = take_last(&mut when, " after ").and_then(parse_distance);
    let on = match when.split(' ').collect::<Vec<_>>()[..] {
        ["every", threshold, "segments"] => TriggerKind::Segment(threshold.parse().ok()?),
        ["every", period] => TriggerKind::Timer(parse_duration(period).ok()?),
        ["on", "punctuation"] => TriggerKind::Punctuation,
        ["on", "watermark"] => TriggerKind::Watermark,
        ["on", "watermark", "at", share] => TriggerKind::Percentile(share.parse().ok()?),
        _ => return None,
    };
    Some((rest, TriggerShape { on, delay, discards }))
}

/// Reads a number. Integers are tried first, since a float would round a large one.
fn parse_point(text: &str) -> Option<Point> {
    if let Ok(whole) = text.parse::<i64>() {
        whole.point().ok()
    } else if let Ok(whole) = text.parse::<u64>() {
        whole.point().ok()
    } else {
        text.parse::<f64>().ok()?.point().ok()
    }
}

fn parse_distance(text: &str) -> Option<Distance> {
    match parse_point(text) {
        Some(length) => Some(Distance::of_number(length)),
        None => parse_duration(text).ok().map(Distance::from),
    }
}
