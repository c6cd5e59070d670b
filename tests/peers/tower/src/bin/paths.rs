//! Async steps and an async sink as services run them, each way beside the same work in boxed tower services.
//!
//! It prints a table of ratios, with the nanoseconds of our run and of tower's. An argument selects the paths whose
//! names contain it, and a second one selects the shapes likewise.

use std::sync::Once;

use beside_tower::chain::{self, PENDING_ONCE, Path, READY, YIELDS};
use beside_tower::services::Services;
use beside_tower::timing::{Comparison, compare};

/// About how many steps each side calls in a round.
const STEPS_PER_ROUND: u64 = 25_000;

static SUBSCRIBER: Once = Once::new();

async fn measure<const WORDS: usize, const WAIT: u8>(path: Path, steps: u64) -> Comparison {
    let pipeline = path.pipeline::<WORDS, WAIT>(steps as usize);
    let mut services = Services::<WORDS>::new::<WAIT>(path, steps as usize);
    let ours = async |number| chain::run::<WORDS>(&pipeline, number).await;
    let runs = STEPS_PER_ROUND / steps / if path.has_subscriber() { 5 } else { 1 };
    let comparison = match path {
        Path::Overlapping => compare(runs, 1, ours, async |number| services.run_overlapping(number).await).await,
        Path::Deadline => compare(runs, steps, ours, async |number| services.run_with_deadline(number).await).await,
        Path::Background => {
            compare(runs, steps, ours, async |number| services.run_with_background_sink(number).await).await
        }
        _ if path.has_subscriber() => {
            compare(runs, steps, ours, async |number| services.run_in_spans(path, number).await).await
        }
        _ => compare(runs, steps, ours, async |number| services.run(number).await).await,
    };
    pipeline.close().await.unwrap();
    comparison
}

async fn measure_shape(path: Path, shape: &str) -> Comparison {
    match shape {
        "5 steps" => Box::pin(measure::<1, READY>(path, 5)).await,
        "pending once" => Box::pin(measure::<1, PENDING_ONCE>(path, 5)).await,
        "yielding" => Box::pin(measure::<1, YIELDS>(path, 5)).await,
        "2 steps" => Box::pin(measure::<1, READY>(path, 2)).await,
        "10 steps" => Box::pin(measure::<1, READY>(path, 10)).await,
        "50 steps" => Box::pin(measure::<1, READY>(path, 50)).await,
        _ => Box::pin(measure::<128, READY>(path, 5)).await,
    }
}

fn main() {
    let filter = |number| std::env::args().nth(number).unwrap_or_default();
    let shapes = ["5 steps", "pending once", "yielding", "2 steps", "10 steps", "50 steps", "1 KiB results"];
    let shapes: Vec<_> = shapes.into_iter().filter(|shape| shape.contains(&filter(2))).collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    println!("{:20}{}", "", shapes.iter().map(|shape| format!("{shape:>20}")).collect::<String>());
    for path in Path::ALL.into_iter().filter(|path| format!("{path:?}").contains(&filter(1))) {
        if path.has_subscriber() {
            // Nearly every service does this first. Nothing is printed, since no event is logged.
            SUBSCRIBER.call_once(|| tracing_subscriber::fmt().with_writer(std::io::sink).init());
        }
        print!("{:20}", format!("{path:?}"));
        for shape in &shapes {
            let comparison = runtime.block_on(measure_shape(path, shape));
            print!("{:>20}", format!("{:.2} ({:.0}/{:.0})", comparison.ratio(), comparison.ours, comparison.theirs));
        }
        println!();
    }
}
