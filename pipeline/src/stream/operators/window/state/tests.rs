//! Tests of the whole state machine. Each segment is its own key, and the windows count segments.

use super::WindowState;
use crate::Context;
use crate::stream::aggregation::count;
use crate::stream::model::{Item, SegmentOrigin};
use crate::stream::operators::{BatchOutput, WindowSetup};
use crate::stream::{Trigger, Window};

/// Feeds the keys to a window, and describes each firing and rejection.
fn run(window: Window<i64>, trigger: Trigger<i64>, keys: &[i64]) -> Vec<String> {
    let mut spec = window.spec;
    spec.triggers.push(trigger.spec.clone());
    let setup = WindowSetup { sources: &[vec![0]], message_size: 1000, shard_threads: None };
    let mut state = WindowState::new(&spec, window.key, count(), vec![trigger], &setup);
    let items: Vec<_> = keys.iter().map(|&value| Item { origin: SegmentOrigin::default(), value }).collect();
    state.begin_batch(&BatchOutput::new(items.clone(), None), &vec![(); items.len()].into());

    let mut events = Vec::new();
    for (index, item) in items.iter().enumerate() {
        match state.admit(index, &item.value, &()) {
            Ok(key) => state.add(item, &(), key.unwrap(), &Context::new()).unwrap(),
            Err(_) => events.push(format!("rejected {}", item.value)),
        }
        for Item { value: firing, .. } in state.core.outputs[0].firings.drain(..) {
            let late = if firing.late { " late" } else { "" };
            events.push(format!("{}..{}: {}{late}", firing.lower.unwrap(), firing.upper.unwrap(), firing.value));
        }
    }
    events
}

#[test]
fn a_late_segment_fires_its_extent_again_until_that_is_freed() {
    let window = Window::fixed("w", |key: &i64| *key, 10).allowed_lateness(5);
    assert_eq!(run(window, Trigger::watermark(), &[1, 2, 10, 3, 15, 4]), ["0..10: 2", "0..10: 3 late", "rejected 4"]);
}

#[test]
fn a_key_between_two_sessions_merges_them() {
    let window = Window::session("w", |key: &i64| *key, 5);
    assert_eq!(run(window, Trigger::watermark().delay(10), &[1, 10, 6, 40]), ["1..10: 3"]);
}

#[test]
fn a_discarding_trigger_starts_its_extent_again() {
    let window = Window::fixed("w", |key: &i64| *key, 10);
    assert_eq!(run(window, Trigger::segment(2).discarding(), &[1, 2, 3, 4, 5]), ["0..10: 2", "0..10: 2"]);
}
