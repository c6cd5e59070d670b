//! Over a stream: the revenue of each minute.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pipeline::jobs::Queue;
use pipeline::prelude::*;
use pipeline::records::Time;
use pipeline::stream::aggregation::sum;
use pipeline::stream::{Firing, Trigger, Window, Workflow, plugin};

use crate::order::{Order, Sale, price};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

/// The cents of the last sixty minutes that had sales.
pub type Board = Arc<Mutex<BTreeMap<Time, u64>>>;

pub fn workflow(queue: &Queue, folder: &Path, board: Board) -> Workflow {
    let flow = Workflow::new("revenue").state(board).checkpoints(folder.join("revenue.db"));
    let sales = flow.input("orders", queue.input::<Order>("sale")).step(price).reject_failures();
    let minutes = Window::fixed("minutes", |sale: &Sale| sale.at, MINUTE).allowed_lateness(60 * MINUTE);
    let minutes = sales.window(minutes, sum(|sale: &Sale| sale.cents));
    // A minute is over once a later sale says so. Should one of its own come after that, a line marked `late` corrects it.
    minutes
        .trigger(Trigger::watermark().delay(5 * SECOND))
        .output("ledger", plugin::to_file(folder.join("revenue.jsonl")));
    // The totals so far, also while nothing is sold.
    minutes.trigger(Trigger::timer(SECOND)).sink(show);
    flow.dead_letters().output("rejected", plugin::to_file(folder.join("rejected.jsonl")));
    flow
}

#[sink]
fn show(#[input] minute: &Firing<(), u64>, #[state] board: &Board) {
    let mut board = board.lock().unwrap();
    board.extend(minute.lower.map(|start| (start.time(), minute.value)));
    if board.len() > 60 {
        board.pop_first();
    }
}
