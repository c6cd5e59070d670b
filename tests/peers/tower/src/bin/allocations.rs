//! Counts the allocations of a warm run on each path, and fails if a count is not the one that is pinned here.

use beside_tower::chain::{self, PENDING_ONCE, Path, READY};

const RUNS: u64 = 1000;
const STEPS: usize = 5;

/// The allocations of one run whose steps are ready, and of one whose steps are each pending once.
const PINNED: [(Path, u64, u64); 7] = [
    (Path::Plain, 0, 0),
    (Path::RetryAndTimeout, 0, 0),
    (Path::Deadline, 0, 0),
    (Path::ConditionAndHandler, 0, 0),
    (Path::Group, 0, 0),
    // Steps that overlap allocate their list, and a box for each step that has to wait or one that they all use.
    (Path::Overlapping, 2, 6),
    // A background sink allocates its task, and the tracker that `Output::background` waits on.
    (Path::Background, 2, 2),
];

fn allocations_per_run<const WAIT: u8>(path: Path) -> u64 {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let pipeline = path.pipeline::<1, WAIT>(STEPS);
    let run_all = || {
        runtime.block_on(async {
            for number in 0..RUNS {
                assert!(chain::run::<1>(&pipeline, number).await > number);
                tokio::task::yield_now().await;
            }
        });
    };
    run_all();
    let count = allocation_counter::measure(run_all).count_total;
    assert!(count % RUNS < RUNS / 100, "{path:?} allocates in some runs only: {count} times in {RUNS} runs");
    count / RUNS
}

fn main() {
    let counted =
        PINNED.map(|(path, ..)| (path, allocations_per_run::<READY>(path), allocations_per_run::<PENDING_ONCE>(path)));
    for (path, ready, pending) in counted {
        println!("{:20}{ready} ready, {pending} pending once", format!("{path:?}"));
    }
    assert_eq!(counted, PINNED);
}
