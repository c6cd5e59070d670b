//! Flow conditions.

use pipeline::prelude::*;
use pipeline::stream::aggregation::sum;
use pipeline::stream::plugin::from_iter;
use pipeline::stream::{Counts, Route, Task, Trigger, Window, Workflow};

use crate::support::*;

#[step]
fn checked(#[input] number: &u32) -> Result<u32, String> {
    assert_ne!(*number, 8, "a panic");
    if *number == 9 { Err("nine".into()) } else { Ok(*number) }
}

/// What the successors `a`, `b` and `c` get.
async fn routed(last: u32, routes: impl FnOnce(Task<u32>) -> Task<u32>) -> Result<([Vec<u32>; 3], Counts), String> {
    let flow = Workflow::new("routes");
    let task = routes(flow.input("in", from_iter((1..=6).chain(7..=last))).step(checked));
    let logs = ["a", "b", "c"].map(|name| collect(name, &task));
    let summary = flow.run().await.map_err(|error| error.to_string())?;
    Ok((logs.map(|log| log.all()), summary["checked"].clone()))
}

#[tokio::test]
async fn an_output_goes_once_to_each_task_that_a_match_names() {
    let (got, counts) = routed(6, |task| {
        task.route(Route::to(["a", "b"]), |at| at.output % 2 == 0).route(Route::to(["b"]), |at| at.output % 3 == 0)
    })
    .await
    .unwrap();
    assert_eq!((got, counts.unrouted), ([vec![2, 4, 6], vec![2, 3, 4, 6], vec![]], 2));
}

#[tokio::test]
async fn all_none_and_short_circuits_end_the_testing() {
    let routes = |task: Task<u32>| {
        task.route(Route::all(), |at| *at.output == 1)
            .route(Route::none(), |at| *at.output <= 2)
            .route(Route::to(["a"]).short_circuit(), |at| *at.output <= 4)
            .route(Route::to(["b"]), |_| true)
    };
    let (got, counts) = routed(6, routes).await.unwrap();
    assert_eq!((got, counts.unrouted), ([vec![1, 3, 4], vec![1, 5, 6], vec![1]], 1));
}

#[tokio::test]
async fn edits_apply_to_every_destination_after_the_tests_and_the_windows() {
    let mut total = None;
    let routes = |task: Task<u32>| {
        total =
            Some(collect("total", &task.window(Window::global("w"), sum(|n: &u32| *n)).trigger(Trigger::watermark())));
        task.route_editing(Route::to(["a"]), |at| *at.output == 6, |output| *output = 0)
            .route(Route::to(["b"]), |at| *at.output >= 5)
    };
    assert_eq!(routed(6, routes).await.unwrap().0, [vec![0], vec![5, 0], vec![]]);
    assert_eq!(lowers(&total.unwrap()), [(0, 21)]);
}

#[tokio::test]
async fn an_error_route_takes_errors_and_panics_and_no_good_data() {
    let (got, _) = routed(10, |task| task.route_error(Route::to(["c"]), |_| true, |failing| [*failing.segment * 100]))
        .await
        .unwrap();
    assert_eq!(got, [vec![1, 2, 3, 4, 5, 6, 7, 10], vec![1, 2, 3, 4, 5, 6, 7, 10], vec![800, 900]]);
    let only_panics =
        routed(10, |task| task.route_error(Route::to(["c"]), |failing| failing.error.is_permanent(), |_| [0])).await;
    assert_eq!(only_panics.unwrap_err(), "task `checked` failed on segment 9 of in: nine");
}

#[tokio::test]
async fn an_unmatched_retry_is_as_no_condition_and_a_failing_test_fails_the_run() {
    assert_eq!(routed(6, |task| task.route(Route::replay(), |_| false)).await.unwrap().0[2], [1, 2, 3, 4, 5, 6]);
    assert_has(
        routed(6, |task| task.route(Route::all(), |_| panic!("a bad test"))).await.unwrap_err(),
        &["a bad test"],
    );
}
