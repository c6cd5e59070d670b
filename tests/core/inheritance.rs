//! Runs that inherit from earlier ones.

use std::sync::Arc;

use pipeline::prelude::*;

use crate::support::*;

#[step]
fn count(#[latest] last: Option<&Score>) -> Score {
    Score(last.map_or(1, |last| last.0 + 1))
}

#[tokio::test]
async fn results_are_shared_and_the_context_is_not() {
    let pipeline = builder().step(count).build().unwrap();
    let first = pipeline.run_with((), Context::new().with("k", 1)).await.unwrap();
    let second = pipeline.run_with((), Context::new().inherit(&first)).await.unwrap();
    assert!(std::ptr::eq(first.results().current::<Score>().unwrap(), second.results().all().next().unwrap()));
    assert!(!second.context().contains("k"));

    let third = pipeline.run_with((), second.context().clone().inherit(&second)).await.unwrap();
    drop((first, second));
    assert_eq!(scores(&third), [1, 2, 3]);
    assert_eq!(Vec::from_iter(third.results().all_current::<Score>()), [&Score(3)]);
}

#[tokio::test]
async fn the_last_of_several_parents_is_newest() {
    let a = builder().step(score(10)).build().unwrap().run(()).await.unwrap();
    let b = builder().step(score(20)).build().unwrap().run(()).await.unwrap();
    let output = builder().step(count).build().unwrap().run_with((), Context::new().inherit(&a).inherit(&b)).await;
    assert_eq!(scores(&output.unwrap()), [10, 20, 21]);
}

#[tokio::test]
async fn a_loop_with_a_limited_depth_holds_no_more_than_that() {
    let alive = Arc::new(());
    let pipeline = builder::<Arc<()>>().step(count).build().unwrap();
    let mut last = pipeline.run(alive.clone()).await.unwrap();
    for _ in 1..1000 {
        last = pipeline.run_with(alive.clone(), Context::new().inherit_up_to(&last, 2)).await.unwrap();
    }
    assert_eq!((scores(&last), Arc::strong_count(&alive) - 1), (vec![998, 999, 1000], 3));
}

#[tokio::test]
async fn a_long_line_of_runs_is_dropped_without_recursion() {
    let pipeline = builder().step(count).build().unwrap();
    let mut last = pipeline.run(()).await.unwrap();
    for _ in 1..100_000 {
        last = pipeline.run_with((), Context::new().inherit(&last)).await.unwrap();
    }
    assert_eq!(last.results().all::<Score>().len(), 100_000);
}

#[tokio::test]
async fn an_ancestor_of_two_parents_counts_once() {
    let pipeline = builder().step(count).build().unwrap();
    let first = pipeline.run(()).await.unwrap();
    let second = pipeline.run_with((), Context::new().inherit(&first)).await.unwrap();
    assert_eq!(
        scores(&pipeline.run_with((), Context::new().inherit(&first).inherit(&second)).await.unwrap()),
        [1, 2, 3]
    );
}
