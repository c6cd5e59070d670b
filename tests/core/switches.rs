//! `switch` and `when_input`.

use pipeline::prelude::*;
use pipeline::{Builder, Switch};

use crate::support::*;

fn is_small(number: &u32) -> bool {
    *number < 10
}

fn is_even(number: &u32) -> bool {
    number.is_multiple_of(2)
}

#[step]
fn double(#[current] score: &Score) -> Score {
    Score(score.0 * 2)
}

#[step]
fn of_object(#[object] number: &u32) -> Score {
    Score(*number)
}

async fn answers(builder: Builder<u32>, inputs: impl IntoIterator<Item = u32>) -> String {
    summary(invoke_all(&builder.returning::<Score>().build().unwrap(), inputs).await)
}

#[tokio::test]
async fn only_the_first_arm_that_matches_runs() {
    let pipeline = builder::<u32>()
        .switch(|switch| {
            switch
                .otherwise(|arm| arm.step(score(3)))
                .case(is_small, |arm| arm.step(score(1)).step(double))
                .case(is_even, |arm| arm.step(score(5)))
        })
        .step(double)
        .build()
        .unwrap();
    for (input, expected) in [(4, &[1, 2, 4][..]), (12, &[5, 10]), (13, &[3, 6])] {
        assert_eq!(scores(&pipeline.run(input).await.unwrap()), expected);
    }
    assert_eq!(pipeline.run(4).await.unwrap().status("score5"), Some(Status::Skipped));
}

#[tokio::test]
async fn an_arm_that_changes_the_tested_result_does_not_change_the_choice() {
    let builder = builder().step(echo).switch(|switch| {
        switch
            .case(|score: &Score| score.0 < 10, |arm| arm.step(score(50)).step(double))
            .case(|score: &Score| score.0 >= 50, |arm| arm.step(score(0)))
    });
    assert_eq!(answers(builder, [1, 20, 60]).await, "100, 20, 0");
}

#[tokio::test]
async fn a_case_prefers_a_result_to_the_input_and_does_not_match_without_a_value() {
    let newer = step_fn("newer", |call| Ok(call.input::<u32>()? + 100));
    let choose = |switch: Switch<u32>| switch.case(is_small, |arm| arm.step(score(1))).otherwise(|arm| arm.step(echo));
    assert_eq!(answers(builder().step(newer).switch(choose), [5]).await, "5");

    let letter = step_fn("letter", |call| Ok((*call.input::<u32>()? > 0).then_some('a'))).flatten();
    let builder = builder()
        .step(letter)
        .switch(|switch| switch.case(|_: &char| true, |arm| arm.step(score(1))).otherwise(|arm| arm.step(score(2))));
    assert_eq!(answers(builder, [1, 0]).await, "1, 2");
}

#[tokio::test]
async fn a_case_can_test_the_payload_or_a_string_input_as_str() {
    #[initializer]
    fn length(#[input] text: &str) -> usize {
        text.len()
    }
    let builder = builder::<String>().initializer(length).switch(|switch| {
        switch
            .case(|text: &str| text.starts_with('%'), |arm| arm.step(score(1)))
            .case(|length: &usize| *length > 2, |arm| arm.step(score(2)))
            .otherwise(|arm| arm.step(score(3)))
    });
    let pipeline = builder.returning::<Score>().build().unwrap();
    assert_eq!(summary(invoke_all(&pipeline, ["%pdf", "html", "a"].map(String::from)).await), "1, 2, 3");
}

#[tokio::test]
async fn a_case_on_an_object_or_its_result_chooses_for_each_object() {
    let numbers = || builder::<Vec<u32>>().index(|numbers: &Vec<u32>| &numbers[..]);
    let by_object =
        numbers().switch(|switch| switch.case(is_small, |arm| arm.step(score(0))).otherwise(|arm| arm.step(of_object)));
    let output = by_object.step(double).build().unwrap().run(vec![1, 20, 2]).await.unwrap();
    let newest = output.objects::<u32>().map(|object| object.results.current::<Score>().unwrap().0);
    assert_eq!(Vec::from_iter(newest), [0, 40, 0]);

    let by_result =
        numbers().step(of_object).switch(|switch| switch.case(|score: &Score| score.0 > 5, |arm| arm.step(double)));
    assert_eq!(scores(&by_result.build().unwrap().run(vec![1, 20]).await.unwrap()), [1, 20, 40]);
}

#[tokio::test]
async fn an_arm_that_is_chosen_once_can_have_steps_for_each_object() {
    let builder = builder::<Vec<u32>>().index(|numbers: &Vec<u32>| &numbers[..]);
    let builder = builder.switch(|switch| switch.case(|all: &Vec<u32>| all.len() > 1, |arm| arm.step(of_object)));
    let pipeline = builder.build().unwrap();
    assert_eq!(scores(&pipeline.run(vec![1, 2]).await.unwrap()), [1, 2]);
    assert!(scores(&pipeline.run(vec![1]).await.unwrap()).is_empty());
}

#[tokio::test]
async fn switches_nest_and_follow_each_other() {
    let parity = |even, odd| {
        move |switch: Switch<u32>| {
            switch.case(is_even, |arm| arm.step(score(even))).otherwise(|arm| arm.step(score(odd)))
        }
    };
    let builder = builder()
        .switch(|switch| {
            switch.case(is_small, |arm| arm.switch(parity(1, 2))).otherwise(|arm| arm.switch(parity(3, 4)))
        })
        .switch(|switch| switch.case(|score: &Score| score.0 == 4, |arm| arm.step(double)));
    assert_eq!(answers(builder, [2, 3, 12, 13]).await, "1, 2, 3, 8");
}

#[tokio::test(start_paused = true)]
async fn the_sinks_of_the_chosen_arm_run_among_the_others_after_all_steps() {
    let (builder, log) = logged::<u32>();
    let builder = builder.sink(note.with_id("first")).switch(|switch| {
        switch
            .case(is_small, |arm| arm.sink(note.with_id("small")))
            .otherwise(|arm| arm.sink(note.with_id("large").background()))
    });
    let pipeline = builder.step(mark).sink(note.with_id("last")).build().unwrap();
    pipeline.run(1).await.unwrap().background().await;
    assert_eq!(log.lines(), ["mark", "first", "small", "last"]);
    pipeline.run(10).await.unwrap().background().await;
    assert_eq!(log.lines()[4..], ["mark", "first", "last", "large"]);
}

#[tokio::test]
async fn no_arm_runs_if_the_run_stops_before_the_switch() {
    let (builder, log) = logged::<u32>();
    let builder = builder.step(echo.evaluate(|_| Strategy::Stop)).switch(|switch| {
        switch.case(is_small, |arm| arm.step(mark.pinned()).sink(note)).otherwise(|arm| arm.sink(note))
    });
    builder.build().unwrap().run(1).await.unwrap();
    assert!(log.lines().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_arm_can_have_a_group() {
    #[step]
    async fn sleep<const MILLIS: u64>() {
        pause(MILLIS).await;
    }
    let builder = builder::<u32>().switch(|switch| {
        switch
            .case(is_small, |arm| arm.concurrently(|group| group.step(sleep::<30>).step(sleep::<40>)))
            .otherwise(|arm| arm.concurrently(|group| group.step(sleep::<5>).step(sleep::<7>)))
    });
    let pipeline = builder.concurrently(|group| group.step(sleep::<100>).step(sleep::<90>)).build().unwrap();
    assert_eq!((timed(pipeline.run(1)).await.1, timed(pipeline.run(10)).await.1), (ms(140), ms(107)));
}

#[tokio::test]
async fn a_case_that_panics_fails_the_run_even_with_a_default_handler() {
    let builder = builder::<u32>()
        .switch(|switch| switch.with_id("size").case(|_: &u32| panic_quietly("oops"), |arm| arm.step(echo)));
    let error = builder.on_step_error(|_, _| Ok(())).build().unwrap().run(1).await.unwrap_err();
    assert_eq!(error.to_string(), "step `size` of pipeline `test` failed: panicked: oops");
}

#[tokio::test]
async fn the_choice_of_an_arm_is_not_a_result() {
    let builder = builder::<u32>().switch(|switch| switch.case(is_small, |arm| arm.step(echo)));
    let output = builder.build().unwrap().run(1).await.unwrap();
    assert_eq!((output.results().entries().len(), output.results().current::<usize>()), (1, None));
}

#[test]
fn a_later_step_needs_its_result_from_every_arm() {
    let needs = |reason: &str| {
        [format!(
            "double: needs `#[current] score: &Score`, but {reason}; make it on every way through the switch, or take \
             an `Option`"
        )]
    };
    let then_double = |arms: fn(Switch<u32>) -> Switch<u32>| mistakes(builder().switch(arms).step(double));
    assert_eq!(
        then_double(|switch| switch.case(is_small, |arm| arm.step(echo))),
        needs("`switch` (HERE) has no `otherwise`, so nothing makes that if no case matches")
    );
    assert_eq!(
        then_double(|switch| switch.case(is_small, |arm| arm.step(echo)).otherwise(|arm| arm)),
        needs("`otherwise` (HERE) of `switch` does not make that")
    );
    assert_eq!(
        then_double(|switch| {
            switch.case(is_small, |arm| arm.step(echo)).case(is_even, |arm| arm).otherwise(|arm| arm.step(echo))
        }),
        needs("`case 2` (HERE) of `switch` does not make that")
    );
    assert_eq!(
        then_double(|switch| {
            let inner = |inner: Switch<u32>| inner.with_id("inner").case(is_even, |arm| arm.step(echo));
            switch.case(is_small, |arm| arm.switch(inner)).otherwise(|arm| arm.step(echo))
        }),
        needs("`inner` (HERE) has no `otherwise`, so nothing makes that if no case matches")
    );
}

#[test]
fn the_mistake_points_at_the_line_of_the_arm() {
    let line = line!() + 3;
    let builder = builder::<u32>().switch(|switch| {
        let switch = switch.case(is_small, |arm| arm.step(echo));
        switch.otherwise(|arm| arm)
    });
    let message = builder.step(double).build().unwrap_err().to_string();
    assert!(message.contains(&format!("`otherwise` ({}:{line})", file!())), "{message}");
}

#[test]
fn an_optional_or_guarded_parameter_needs_no_arm() {
    #[step]
    fn tolerant(#[current] _score: Option<&Score>, #[current] _all: All<'_, Score>) {}

    let builder = builder::<u32>().switch(|switch| switch.case(is_small, |arm| arm.step(echo)));
    builder.step(tolerant).step(double.when_result(|_: &Score| true)).build().unwrap();
}

#[test]
fn a_condition_on_the_input_does_not_guard_a_result_of_the_same_type() {
    #[step]
    fn needy(#[current] _number: &u32) {}

    let number = step_fn("number", |_| Ok(1_u32));
    let builder = builder::<u32>().switch(|switch| switch.case(is_small, |arm| arm.step(number)));
    assert!(builder.step(needy.when_input(is_even)).build().is_err());
}

#[test]
fn only_a_condition_on_the_same_results_guards_a_parameter_or_a_key() {
    #[step]
    fn of_bonus(#[current(name = "bonus")] _score: &Score) {}

    let any = |_: &Score| true;
    let bonus =
        |builder: Builder<u32>| builder.switch(|switch| switch.case(is_small, |arm| arm.step(echo.named("bonus"))));
    bonus(builder()).step(of_bonus.when_result(any)).build().unwrap();
    let after_another_score = mistakes(bonus(builder().step(score(1))).step(of_bonus.when_result(any)));
    assert!(after_another_score[0].starts_with("of_bonus: needs"), "{after_another_score:?}");

    let keyed = || wait(1).wrap(ConcurrencyLimit::new(1).by(|score: &Score| score.0));
    bonus(builder()).step(keyed().when_result(any)).build().unwrap();
    assert_eq!(mistakes(bonus(builder()).step(keyed())).len(), 1);

    let objects = bonus(builder().index_with(|_: &u32| vec![Score(1)]));
    assert_eq!(mistakes(objects.step(double.when_object(any))).len(), 1);
}

#[test]
fn switches_that_cannot_work() {
    let of = |arms: fn(Switch<u32>) -> Switch<u32>| mistakes(builder().switch(arms));
    assert_eq!(of(|switch| switch.otherwise(|arm| arm)), ["switch: has no case; add one with `.case(test, |arm| ..)`"]);
    assert_eq!(
        of(|switch| switch.case(is_small, |arm| arm).otherwise(|arm| arm).otherwise(|arm| arm)),
        ["switch: has more than one `otherwise`"]
    );
    assert_eq!(
        of(|switch| switch.case(is_small, |arm| arm.step(echo)).otherwise(|arm| arm.step(double))),
        ["double: needs `#[current] score: &Score`, but no earlier step makes that; `echo` does, but in another arm"]
    );
    assert_eq!(
        of(|switch| switch.case(|_: &Score| true, |arm| arm.step(echo))),
        ["switch: has a case that takes `&Score`, but the input is `u32`, and no indexer or earlier step makes that; \
          `echo` does, but comes later (HERE)"]
    );
    let many = builder::<u32>().step(step_fn("many", |_| Ok(Many(vec![Score(1)]))).flatten());
    assert_eq!(
        mistakes(many.switch(|switch| switch.case(|_: &Score| true, |arm| arm))),
        ["switch: has a case that takes `&Score`, but `many` makes many; to look at each, add `.for_each::<Score>()` \
          before it"]
    );
}

#[test]
fn a_switch_in_a_nested_pipeline_must_make_what_the_outer_pipeline_requires() {
    let outer = |arms: fn(Switch<u32>) -> Switch<u32>| {
        builder::<u32>().step(Pipeline::<u32>::builder("inner").switch(arms).build().unwrap())
    };
    let needs = |gap: &str| {
        [format!(
            "double: needs `#[current] score: &Score`, but in the pipeline `inner`, {gap}; make it on every way \
             through the switch, or take an `Option`"
        )]
    };
    assert_eq!(
        mistakes(outer(|switch| switch.case(is_small, |arm| arm.step(echo))).step(double)),
        needs("`switch` has no `otherwise`, so nothing makes that if no case matches")
    );
    assert_eq!(
        mistakes(outer(|switch| switch.case(is_small, |arm| arm.step(echo)).otherwise(|arm| arm)).step(double)),
        needs("`otherwise` of `switch` does not make that")
    );
    let complete = outer(|switch| switch.case(is_small, |arm| arm.step(echo)).otherwise(|arm| arm.step(score(1))));
    complete.step(double).build().unwrap();
    outer(|switch| switch.case(is_small, |arm| arm.step(echo))).step(score(1)).step(double).build().unwrap();
}

#[test]
fn the_drawing_has_a_frame_for_each_arm() {
    let builder = builder::<u32>()
        .switch(|switch| switch.case(is_small, |arm| arm.step(echo)).otherwise(|arm| arm.step(echo.with_id("large"))));
    assert_eq!(
        builder.step(double).build().unwrap().describe().to_mermaid(),
        r#"flowchart TD
  input(["u32"])
  c0{"switch"}
  subgraph c0a0 [case 1]
    c1["echo"]
  end
  subgraph c0a1 [otherwise]
    c2["large"]
  end
  c3["double"]
  input -->|"u32"| c0
  input -->|"u32"| c1
  input -->|"u32"| c2
  c1 -->|"Score"| c3
  c2 -->|"Score"| c3
  c0 --> c0a0
  c0 --> c0a1
"#
    );
}

#[tokio::test]
async fn when_input_tests_the_input_even_if_a_result_has_its_type() {
    #[sink(when_input = is_even)]
    fn even(#[state] log: &Log) {
        log.push("even");
    }
    let (numbers, log) = logged::<u32>();
    let numbers = numbers.step(step_fn("other", |_| Ok(99_u32))).step(mark.when_input(is_small));
    let pipeline = numbers.sink(even).build().unwrap();
    for number in [1, 12, 13] {
        pipeline.run(number).await.unwrap();
    }
    assert_eq!(log.lines(), ["mark", "even"]);

    let texts = builder::<String>().step(score(1).when_input(|text: &str| text.is_empty())).build().unwrap();
    assert_eq!(scores(&texts.run(String::new()).await.unwrap()), [1]);
    assert_eq!(
        mistakes(builder::<u8>().step(score(1).when_input(is_small))),
        ["score1: has `when_input` on `u32`, but the pipeline's input is `u8`"]
    );
}
