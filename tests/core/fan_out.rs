//! `for_each`.

use pipeline::Builder;
use pipeline::prelude::*;

use crate::support::*;

struct Line(String);
struct Word(String);

#[step]
fn lines(#[input] text: &str) -> Many<Line> {
    text.lines().map(|line| Line(line.to_owned())).collect()
}

#[step]
fn words(#[object] line: &Line) -> Many<Word> {
    line.0.split_whitespace().map(|word| Word(word.to_owned())).collect()
}

#[step]
fn length(#[object] line: &Line) -> Score {
    Score(line.0.len() as u32)
}

#[sink]
fn print_line(#[object] line: &Line, #[state] log: &Log) {
    log.push(&line.0);
}

#[sink]
fn print_word(#[object] word: &Word, #[state] log: &Log) {
    log.push(&word.0);
}

async fn run(builder: Builder<String>, text: &str) -> Output {
    builder.build().unwrap().run(text.to_owned()).await.unwrap()
}

#[tokio::test]
async fn each_object_is_the_very_result_that_the_step_made() {
    let output = run(builder().step(lines).for_each::<Line>().step(length), "a\nbbb\ncc").await;
    assert_eq!((scores(&output), output.objects::<Line>().count()), (vec![1, 3, 2], 3));
    for (object, result) in output.objects::<Line>().zip(output.results().all::<Line>()) {
        assert!(std::ptr::eq(object.object, result));
    }
    assert!(scores(&run(builder().step(lines).for_each::<Line>().step(length), "").await).is_empty());
}

#[tokio::test]
async fn all_earlier_results_of_the_type_become_objects_but_no_later_or_skipped_ones() {
    let line = |text: &'static str| step_fn(text, move |_| Ok(Line(text.to_owned())));
    let kept = lines.evaluate(|line| if line.0 == "skip" { Strategy::Skip } else { Strategy::Continue });
    let (builder, log) = logged();
    let builder = builder.step(line("first")).step(kept).for_each::<Line>().step(line("later"));
    run(builder.sink(print_line), "a\nskip\nb").await;
    assert_eq!(log.lines(), ["first", "a", "b"]);
}

#[tokio::test]
async fn inherited_results_do_not_become_objects() {
    let pipeline = builder::<String>().step(lines).for_each::<Line>().step(length).build().unwrap();
    let earlier = pipeline.run("aaa".into()).await.unwrap();
    let output = pipeline.run_with("b".into(), Context::new().inherit(&earlier)).await.unwrap();
    assert_eq!(Vec::from_iter(output.objects::<Line>().map(|line| line.object.0.clone())), ["b"]);
}

#[tokio::test]
async fn the_results_of_a_nested_pipeline_or_of_an_arm_become_objects() {
    let inner = builder::<String>().step(lines).build().unwrap();
    assert_eq!(scores(&run(builder().step(inner).for_each::<Line>().step(length), "a\nbb").await), [1, 2]);

    let chosen = || builder().switch(|switch| switch.case(|text: &str| text.len() > 1, |arm| arm.step(lines)));
    assert_eq!(scores(&run(chosen().for_each::<Line>().step(length), "a\nbb").await), [1, 2]);
    assert!(scores(&run(chosen().for_each::<Line>().step(length), "a").await).is_empty());
}

#[tokio::test]
async fn the_results_of_each_object_fan_out_again_unless_it_was_discarded() {
    let (builder, log) = logged();
    let short = length.evaluate(|score| if score.0 > 5 { Strategy::Discard } else { Strategy::Continue });
    let builder = builder.step(lines).for_each::<Line>().step(words).step(short).for_each::<Word>();
    run(builder.sink(print_word), "a b\nfar too long\n\nc").await;
    assert_eq!(log.lines(), ["a", "b", "c"]);
}

#[tokio::test]
async fn a_case_or_a_condition_takes_each_object() {
    let (builder, log) = logged();
    let builder = builder.step(lines).for_each::<Line>();
    let builder = builder.switch(|switch| switch.case(|line: &Line| line.0.len() > 1, |arm| arm.sink(print_line)));
    let output = run(builder.step(length.when_object(|line: &Line| line.0 != "bb")), "a\nbb\nccc").await;
    assert_eq!(scores(&output), [1, 3]);
    assert_eq!(log.lines(), ["bb", "ccc"]);
}

#[tokio::test]
async fn sinks_get_the_objects_after_a_stop_or_an_abort() {
    for strategy in [Strategy::Stop, Strategy::Abort] {
        let (builder, log) = logged();
        let builder = builder.step(lines.evaluate(move |_| strategy)).step(mark).for_each::<Line>().step(length);
        assert!(scores(&run(builder.sink(print_line), "a\nb").await).is_empty());
        assert_eq!(log.lines(), ["a", "b"], "{strategy:?}");
    }
}

#[tokio::test]
async fn it_works_after_an_initializer_and_beside_an_indexer() {
    #[initializer]
    fn load(#[input] text: &str) -> Vec<Word> {
        vec![Word(text.to_uppercase())]
    }
    let (builder, log) = logged();
    let builder = builder.step(lines).for_each::<Line>().initializer(load).index(|all: &Vec<Word>| &all[..]);
    assert_eq!(scores(&run(builder.step(length).sink(print_word), "ab").await), [2]);
    assert_eq!(log.lines(), ["AB"]);
}

#[tokio::test(start_paused = true)]
async fn a_background_sink_keeps_its_object_after_invoke_has_returned() {
    #[step]
    fn total(#[current] scores: All<'_, Score>) -> u32 {
        scores.map(|score| score.0).sum()
    }
    let (builder, log) = logged::<String>();
    let builder = builder.step(lines).for_each::<Line>().step(length).step(total).sink(print_line.in_order());
    let pipeline = builder.returning::<u32>().build().unwrap();
    assert_eq!(pipeline.invoke("a\nbb".into()).await.unwrap(), 3);
    pipeline.close().await.unwrap();
    assert_eq!(log.lines(), ["a", "bb"]);
}

#[tokio::test]
async fn taking_the_results_leaves_an_output_that_can_still_be_read() {
    let mut output = run(builder().step(lines).for_each::<Line>().step(length), "a\nbb").await;
    assert_eq!(output.take_all::<Line>().await.unwrap().len(), 2);
    assert_eq!((scores(&output), output.objects::<Line>().count()), (vec![1, 2], 0));
}

#[test]
fn a_for_each_that_is_missing_misplaced_or_repeated() {
    let start = builder::<String>;
    let needs = "length: needs `#[object] line: &Line`, but no indexer picks such objects before it";
    assert_eq!(
        mistakes(start().step(lines).step(length)),
        [format!("{needs}; `.for_each::<Line>()` turns the results of that type into objects")]
    );
    assert_eq!(
        mistakes(start().step(lines).step(length).for_each::<Line>()),
        [format!("{needs}; `for_each` does, but comes later (HERE)")]
    );

    let idle = "-: `for_each::<Line>()` has nothing to do:";
    assert_eq!(mistakes(start().for_each::<Line>()), [format!("{idle} no earlier step makes that")]);
    assert_eq!(
        mistakes(start().for_each::<Line>().step(lines)),
        [format!("{idle} no earlier step makes that; `lines` does, but comes later")]
    );
    assert_eq!(
        mistakes(start().step(step_fn("list", |_| Ok(Vec::<Line>::new()))).for_each::<Line>()),
        [format!(
            "{idle} no earlier step makes that; the `Vec<Line>` that `list` makes is one result, unlike a `Many<Line>`"
        )]
    );
    assert_eq!(
        mistakes(start().step(lines).for_each::<Line>().for_each::<Line>()),
        [format!("{idle} objects of that type are already picked at HERE; give these a type of their own")]
    );
}
