//! A stream of clicks, some of them late or broken, counted by page.

use std::time::Duration;

use pipeline::prelude::*;
use pipeline::records::{Time, Value};
use pipeline::stream::aggregation::count;
use pipeline::stream::plugin::{About, Batch, InputPlugin, Supply, discard};
use pipeline::stream::{Route, Trigger, Window, Workflow};
use serde::Serialize;

use crate::{one_in, pause};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize)]
struct Click {
    at: Time,
    page: String,
    is_robot: bool,
}

struct Visitors;

impl InputPlugin for Visitors {
    type Segment = Click;

    fn about(&self) -> About {
        About::new("made-up visitors").resumable()
    }

    async fn read(&mut self, batch: &mut Batch<Click>) -> Result<Supply, pipeline::Error> {
        pause(5, 40).await;
        for _ in 0..fastrand::usize(1..=20).min(batch.room()) {
            let at = Time::from_millis(Time::now().millis() - if one_in(200) { 8000 } else { 0 });
            match one_in(2000) {
                true => batch.reject(Value::from("GET /%zz"), "it is no click"),
                false => batch.push(Click { at, page: format!("/item/{}", fastrand::u32(..40)), is_robot: one_in(10) }),
            }
        }
        Ok(Supply::More)
    }
}

#[step]
async fn locate(#[input] click: &Click) -> Click {
    pause(1, 8).await;
    click.clone()
}

pub fn workflow() -> Workflow {
    let flow = Workflow::new("clicks");
    let clicks = flow
        .input("clicks", Visitors)
        .route(Route::to(["robots"]), |at| at.output.is_robot)
        .route(Route::to(["locate"]), |at| !at.output.is_robot);
    clicks.output("robots", discard());
    clicks
        .step(locate)
        .peers(8)
        .task("pages")
        .group_by(|click| click.page.clone())
        .window(Window::fixed("views", |click: &Click| click.at, 5 * SECOND), count())
        .trigger(Trigger::watermark().delay(SECOND).discarding())
        .output("totals", discard());
    flow.dead_letters().output("rejected", discard());
    flow
}
