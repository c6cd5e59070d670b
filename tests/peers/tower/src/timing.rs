//! Times two ways of doing the same work in turn, so that a drifting machine moves both alike.

use std::hint::black_box;
use std::time::Instant;

const ROUNDS: usize = 41;

/// The nanoseconds that one run takes on each side, in the round with the median ratio.
#[derive(Clone, Copy)]
pub struct Comparison {
    pub ours: f64,
    pub theirs: f64,
}

impl Comparison {
    pub fn ratio(self) -> f64 {
        self.ours / self.theirs
    }
}

/// Times `runs` calls of each function in each round. Both must have added `added` to their input.
pub async fn compare(
    runs: u64,
    added: u64,
    mut ours: impl AsyncFnMut(u64) -> u64,
    mut theirs: impl AsyncFnMut(u64) -> u64,
) -> Comparison {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let ours = nanos_per_run(runs, added, &mut ours).await;
        rounds.push(Comparison { ours, theirs: nanos_per_run(runs, added, &mut theirs).await });
    }
    rounds.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
    rounds[ROUNDS / 2]
}

async fn nanos_per_run(runs: u64, added: u64, run: &mut impl AsyncFnMut(u64) -> u64) -> f64 {
    let started = Instant::now();
    for number in 0..runs {
        assert_eq!(run(black_box(number)).await, number + added);
    }
    // Background work that is still outstanding belongs to this side.
    let tasks = tokio::runtime::Handle::current().metrics();
    while tasks.num_alive_tasks() > 0 {
        tokio::task::yield_now().await;
    }
    started.elapsed().as_nanos() as f64 / runs as f64
}
