//! Reads the window keys of JSON segments.

use std::time::Duration;

use crate::records::{Audience, Time, TimeSpelling, TimeZone, Value};
use crate::stream::config::document::ConfigNode;
use crate::stream::model::{Distance, Point, WindowKey};
use crate::stream::observe::Monitor;
use crate::stream::operators::aggregation::TimeReading;

/// Reads the keys `time-format`, `time-unit` and `time-zone` of a table, each with this prefix. The caller reports a
/// zone that does not exist.
pub(super) fn time_reading(table: ConfigNode<'_>, prefix: &str) -> TimeReading {
    let text = |key: &str| table.get(&format!("{prefix}{key}")).text();
    TimeReading {
        spelling: TimeSpelling {
            format: text("time-format").map(String::from),
            unit: text("time-unit").and_then(|unit| unit.parse().ok()),
        },
        zone: text("time-zone").and_then(|name| name.parse().ok()).unwrap_or_default(),
    }
}

/// Reads a window key. Unless the window is known to go by time, a number or a quantity is taken as it is. A time
/// without an offset is local to the zone.
#[inline]
pub(super) fn read_point(
    value: &Value,
    spelling: &TimeSpelling,
    zone: &TimeZone,
    is_time: bool,
) -> Result<Point, String> {
    if !is_time && let Some(number) = value.as_number() {
        return number.point();
    }
    if !is_time && let Ok(quantity) = value.quantity() {
        return quantity.exact.nearest().point();
    }
    spelling.read_in(value, zone).map_err(|error| error.advice().render(Audience::WorkflowFile))?.point()
}

/// Returns a check that refuses a number which looks like a date in another spelling than epoch milliseconds.
///
/// A spreadsheet's dates lie in the first minute of 1970 if they are taken as milliseconds. A whole number there is
/// plausible in a window of at most a minute, which makes no sense for whole days, so it only gets a warning, which
/// starts with `owner`.
pub(super) fn check_spelling(
    field: String,
    spelling: TimeSpelling,
    size: Distance,
    owner: String,
    monitor: Monitor,
) -> impl Fn(&Value, Point) -> Result<(), String> {
    let minute = Distance::from(Duration::from_secs(60)).length();
    move |segment, greatest| {
        let value = segment.at(&field);
        let (Some(number), Ok(time)) = (value.as_number(), spelling.read(value)) else { return Ok(()) };
        // `greatest` is the window's greatest key so far. After the first key, only two cases are suspect: a time in
        // early 1970 among later dates, and a time that is not round after keys that may have been placeholders.
        let earlier = (greatest != Point::MIN).then(|| greatest.time());
        let is_among_dates =
            earlier.is_some_and(|earlier| earlier.is_after_april_1970() && !time.is_after_april_1970());
        let follows_blank = earlier.is_some_and(Time::may_be_placeholder) && !time.is_round();
        if earlier.is_some() && !is_among_dates && !follows_blank {
            return Ok(());
        }
        let Some(suspicion) = spelling.suspicion([time; 2]) else { return Ok(()) };
        let advice = suspicion.render(Audience::WorkflowFile);
        if !is_among_dates && size.length() <= minute && number.point()? <= minute && number.as_f64().fract() == 0.0 {
            monitor.warn(format!("{owner}: {advice}"));
            return Ok(());
        }
        Err(format!("field {field:?}: {advice}"))
    }
}
