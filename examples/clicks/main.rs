//! Visits and clicks per minute from a click log: `cargo run --example clicks [CLICKS.jsonl]`.

use std::time::Duration;

use pipeline::prelude::*;
use pipeline::records::Time;
use pipeline::stream::aggregation::{count, fold};
use pipeline::stream::{Firing, Rejected, Trigger, Window, Workflow, plugin};
use serde::{Deserialize, Serialize};

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Serialize, Deserialize)]
struct Click {
    at: Time,
    user: String,
    url: String,
}

#[derive(Clone, Serialize)]
struct View {
    at: Time,
    user: String,
    page: String,
}

/// Leaves out robots, and the part of the URL that tracks.
#[step]
fn view(#[input] click: &Click) -> Option<View> {
    let page = click.url.split('?').next()?.to_owned();
    (!click.user.ends_with("bot")).then(|| View { at: click.at, user: click.user.clone(), page })
}

#[sink]
fn print_visit(#[input] visit: &Firing<String, Vec<String>>) {
    println!("{} visited {}", visit.group, visit.value.join(" > "));
}

#[sink]
fn print_minute(#[input] minute: &Firing<(), u64>) {
    println!("{} had {} views", minute.lower.unwrap_or_default().time(), minute.value);
}

#[sink]
fn print_rejected(#[input] rejected: &Rejected) {
    eprintln!("{rejected}");
}

#[tokio::main]
async fn main() -> Result<(), pipeline::Error> {
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/clicks/sample.jsonl");
    let flow = Workflow::new("clicks");
    let views =
        flow.input("clicks", plugin::from_file::<Click>(std::env::args().nth(1).unwrap_or(sample.into()))).step(view);

    // Clicks may be logged up to a minute out of order.
    let when_over = || Trigger::watermark().delay(MINUTE).discarding();
    let pages =
        fold(Vec::new(), |pages, view: &View| pages.push(view.page.clone())).merging(|pages, more| pages.extend(more));
    // A task is grouped by what comes in, so a second one groups by the step's output.
    views
        .task("users")
        .group_by(|view| view.user.clone())
        .window(Window::session("visits", |view: &View| view.at, 30 * MINUTE), pages)
        .trigger(when_over())
        .sink(print_visit);
    views
        .window(Window::fixed("minutes", |view: &View| view.at, MINUTE), count())
        .trigger(when_over())
        .sink(print_minute);
    flow.dead_letters().sink(print_rejected);

    eprintln!("{}", flow.run_until(pipeline::stop_signal()?).await?);
    Ok(())
}
