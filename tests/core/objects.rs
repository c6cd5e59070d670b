//! The payload, its objects, and components that run for each.

use pipeline::Builder;
use pipeline::prelude::*;

use crate::support::*;

struct Order {
    lines: Vec<Line>,
}

#[derive(Debug, Clone)]
struct Line(u32);

struct Total(Vec<u32>);

#[initializer]
async fn load(#[input] quantities: &[u32]) -> Result<Order, Boom> {
    if quantities.contains(&0) {
        Err(Boom(0))
    } else {
        Ok(Order { lines: quantities.iter().copied().map(Line).collect() })
    }
}

/// Takes as many milliseconds as the line's quantity, and fails for multiples of 7.
#[step]
async fn price(#[object] line: &Line) -> Result<Score, Boom> {
    pause(line.0.into()).await;
    if line.0.is_multiple_of(7) { Err(Boom(line.0)) } else { Ok(Score(line.0)) }
}

#[step]
fn total(#[current] scores: All<'_, Score>) -> Total {
    Total(scores.map(|score| score.0).collect())
}

#[step]
fn visit(#[object] line: &Line, #[state] log: &Log, me: &ComponentTag) {
    log.push(format!("{} {}", me.id(), line.0));
}

#[sink]
fn ship(#[current] score: &Score, #[state] log: &Log) {
    log.push(format!("ship {}", score.0));
}

fn orders() -> (Builder<Vec<u32>>, Log) {
    let (builder, log) = logged();
    (builder.initializer(load).index(|order: &Order| &order.lines), log)
}

fn totalled(output: &Output) -> &[u32] {
    &output.results().current::<Total>().unwrap().0
}

#[tokio::test(start_paused = true)]
async fn the_payload_is_no_result_and_its_initializer_has_handlers() {
    #[sink]
    fn size(#[payload] order: &Order, #[state] log: &Log) {
        log.push(order.lines.len());
    }
    let (builder, log) = orders();
    let pipeline = builder.sink(size).build().unwrap();
    let output = pipeline.run(vec![1, 2]).await.unwrap();
    assert_eq!((output.payload::<Order>().unwrap().lines.len(), output.results().entries().len()), (2, 0));
    assert_eq!(
        pipeline.run(vec![0]).await.unwrap_err().to_string(),
        "initializer `load` of pipeline `test` failed: boom 0"
    );
    assert_eq!(log.lines(), ["2"]);

    let (builder, log) = logged();
    let builder = builder.sink(size).initializer(load.on_error(|_| Ok(Order { lines: Vec::new() })));
    builder.build().unwrap().run(vec![0_u32]).await.unwrap();
    assert_eq!(log.lines(), ["0"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_sees_its_own_objects_results_and_never_a_neighbours() {
    #[step]
    fn odd(#[current] score: &Score) -> Option<bool> {
        (score.0 % 2 == 1).then_some(true)
    }
    #[sink]
    fn show(#[latest] odd: Option<&bool>, #[latest] all: All<'_, Score>, results: &Results, #[state] log: &Log) {
        log.push(format!("{odd:?} {:?} {}", Vec::from_iter(all.map(|score| score.0)), results.all::<Score>().len()));
    }
    let (builder, log) = orders();
    let pipeline = builder.step(score(100)).step(price).step(odd).step(total).sink(show).build().unwrap();
    let first = pipeline.run(vec![1, 2]).await.unwrap();
    assert_eq!(totalled(&first), [100, 1, 2]);
    pipeline.run_with(vec![4], Context::new().inherit(&first)).await.unwrap();
    assert_eq!(log.lines(), ["Some(true) [100, 1] 2", "None [100, 2] 2", "None [100, 100, 4] 3"]);

    let own = |line: pipeline::ObjectReport<'_, Line>| (line.object.0, line.results.current::<bool>().copied());
    assert_eq!(Vec::from_iter(first.objects().map(own)), [(1, Some(true)), (2, None)]);
    assert_eq!(first.results().entries().nth(2).unwrap().object::<Line>().unwrap().0, 2);
    assert_eq!(totalled(&pipeline.run(Vec::new()).await.unwrap()), [100]);
}

#[tokio::test(start_paused = true)]
async fn the_six_strategies_over_several_objects_alone_and_side_by_side() {
    #[sink]
    fn sunk(#[object] line: &Line, #[state] log: &Log) {
        log.push(format!("sunk {}", line.0));
    }
    for (strategy, kept, live, ran) in [
        (Strategy::Continue, &[3, 2, 1][..], Some(&[3, 2, 1][..]), "later 3 2 1, pinned 3 2 1, sunk 3 2 1"),
        (Strategy::Skip, &[3, 1], Some(&[3, 1]), "later 3 2 1, pinned 3 2 1, sunk 3 2 1"),
        (Strategy::Discard, &[3, 2, 1], Some(&[3, 1]), "later 3 1, pinned 3 2 1, sunk 3 1"),
        (Strategy::Stop, &[3, 2], Some(&[3, 2]), "pinned 3 2 1, sunk 3 2 1"),
        (Strategy::Abort, &[3, 2], None, "sunk 3 2 1"),
        (Strategy::Exit, &[3, 2], None, ""),
    ] {
        for limit in [1, 3] {
            let (builder, log) = orders();
            let judged = price.evaluate(move |score| if score.0 == 2 { strategy } else { Strategy::Continue });
            let builder = builder.step(judged).step(visit.with_id("later")).step(visit.with_id("pinned").pinned());
            let pipeline = builder.step(total.pinned()).sink(sunk).side_by_side(limit).build().unwrap();
            let output = pipeline.run(vec![3, 2, 1]).await.unwrap();

            let expected = ran.split(", ").filter_map(|calls| calls.split_once(' '));
            let expected = expected.flat_map(|(id, lines)| lines.split(' ').map(move |line| format!("{id} {line}")));
            assert_eq!(log.lines(), Vec::from_iter(expected), "{strategy:?}");
            assert_eq!(scores(&output), kept, "{strategy:?}");
            assert_eq!(output.results().current::<Total>().map(|total| &total.0[..]), live, "{strategy:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn objects_run_side_by_side_up_to_the_limit_and_keep_their_order() {
    for (limit, millis) in [(1, 160), (2, 100), (9, 100)] {
        let pipeline = orders().0.step(price.side_by_side(limit)).step(total).build().unwrap();
        let (output, elapsed) = timed(pipeline.run(vec![100, 30, 20, 10])).await;
        assert_eq!((totalled(&output.unwrap()), elapsed), (&[100, 30, 20, 10][..], ms(millis)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_failure_in_order_is_reported_and_later_objects_are_undone() {
    let pipeline = orders().0.step(price).side_by_side(5).build().unwrap();
    let (result, elapsed) = timed(pipeline.run(vec![20, 14, 1, 7, 500])).await;
    let error = result.unwrap_err();
    assert_eq!(error.to_string(), "step `price` of pipeline `test` failed for object 1: boom 14");
    assert_eq!((scores(error.output()), elapsed), (vec![20], ms(20)));
    let statuses = Vec::from_iter(error.output().calls().skip(1).map(|call| call.status()));
    assert_eq!(statuses, [Status::Done, Status::Failed, Status::Cancelled, Status::Cancelled, Status::Cancelled]);
}

#[tokio::test(start_paused = true)]
async fn one_objects_failure_is_recovered_or_discards_it_alone() {
    let recovering = price.on_error_with(|_, call| Ok(Score(call.object::<Line>()?.0 * 100)));
    let output = orders().0.step(recovering).step(total).build().unwrap().run(vec![1, 7, 2]).await.unwrap();
    assert_eq!(totalled(&output), [1, 700, 2]);

    let ((one, one_log), (all, all_log)) = (orders(), orders());
    for (builder, log) in [(one.step(price.discard_on_error()), one_log), (all.step(price).discard_on_error(), all_log)]
    {
        let output = builder.step(total).sink(ship).build().unwrap().run(vec![1, 7, 2]).await.unwrap();
        assert_eq!((totalled(&output), log.lines()), (&[1, 2][..], vec!["ship 1".into(), "ship 2".into()]));
        let failed = output.objects::<Line>().find(|line| line.is_discarded).unwrap();
        assert_eq!((failed.object.0, failed.error.unwrap().downcast_ref()), (7, Some(&Boom(7))));
    }
}

#[tokio::test(start_paused = true)]
async fn several_indexers_over_the_input_and_the_payload_with_conditions_and_background_sinks() {
    #[step]
    fn number(#[object] number: &u32, #[state] log: &Log) {
        log.push(number);
    }
    let (builder, log) = orders();
    let builder =
        builder.index(|input: &Vec<u32>| &input[..1]).index_with(|order: &Order| vec![Line(order.lines.len() as u32)]);
    let builder = builder.step(number).step(price.when_object(|line: &Line| line.0 != 7));
    let pipeline = builder.sink(ship.when_result(|_: &Score| true).in_order()).build().unwrap();
    assert_eq!(pipeline.run(vec![5, 7]).await.unwrap().background().await.len(), 2);
    assert_eq!(log.lines(), ["5", "ship 5", "ship 2"]);
}

#[tokio::test(start_paused = true)]
async fn a_pipeline_can_run_for_each_object() {
    let inner =
        Pipeline::<Line>::builder("line").step(step_fn("double", |call| Ok(Score(call.input::<Line>()?.0 * 2))));
    let (builder, log) = orders();
    let pipeline = builder.step(inner.build().unwrap().fed_by_object()).step(total).sink(ship).build().unwrap();
    assert_eq!(totalled(&pipeline.run(vec![1, 2]).await.unwrap()), [2, 4]);
    assert_eq!(log.lines(), ["ship 2", "ship 4"]);
}

#[tokio::test(start_paused = true)]
async fn a_missing_argument_fails_the_run_rather_than_discarding_every_object() {
    #[step]
    fn taxed(#[object] _line: &Line, #[context("rate")] _rate: &u32) {}

    let error = orders().0.step(taxed.discard_on_error()).build().unwrap().run(vec![1]).await.unwrap_err();
    assert!(matches!(error.fault(), Some(Fault::MissingArgument { .. })));
}

#[tokio::test(start_paused = true)]
async fn the_results_of_all_objects_can_be_taken_at_once() {
    let mut output = orders().0.step(price).build().unwrap().run(vec![3, 1, 2]).await.unwrap();
    assert_eq!(output.take_all().await, Ok(vec![Score(3), Score(1), Score(2)]));
    assert!(scores(&output).is_empty());
}
