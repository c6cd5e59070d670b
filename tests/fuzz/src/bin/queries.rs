//! The first line is a query, and the others are its messages.
#![no_main]

use pipeline::query::{Message, Query};
use pipeline::records::Value;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.lines();
    let mut evaluation = match lines.next().unwrap_or_default().parse::<Query>() {
        Ok(query) => query.start(),
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    let values = lines.filter_map(|line| serde_json::from_str::<Value>(line).ok());
    for (value, time) in values.zip((0_i64..).step_by(70)) {
        evaluation.push(Message::new(value).topic("a:b").at(time));
    }
    evaluation.finish().take(10_000).flatten().for_each(|answer| assert!(!answer.value.to_string().is_empty()));
});
