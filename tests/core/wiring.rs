//! What `build()` refuses.

use pipeline::Problem;
use pipeline::prelude::*;

use crate::support::*;

const NEEDY_LINE: u32 = line!() + 3;

#[step]
fn needy(#[current] _score: &Score) {}

#[step]
fn many() -> Many<Score> {
    Many(vec![Score(1)])
}

#[test]
fn all_mistakes_come_together_each_with_its_file_and_line() {
    let line = line!();
    let builder = builder::<()>().step(needy);
    let builder = builder.step(score(1));
    let error = builder.sink(note).build().unwrap_err();
    let file = file!();
    let text = error.to_string();
    let lines = Vec::from_iter(text.lines());
    assert_eq!(lines.len(), 3);
    assert_eq!(lines[0], "pipeline `test` cannot be built:");
    assert_eq!(
        lines[1],
        format!(
            "  {file}:{}: `needy` ({file}:{NEEDY_LINE}) needs `#[current] _score: &Score`, but no earlier step makes that; \
             `score1` does, but comes later ({file}:{})",
            line + 1,
            line + 2
        )
    );
    assert!(lines[2].starts_with(&format!("  {file}:{}: `note`", line + 3)));
    assert!(matches!(error.mistakes()[1].problem, Problem::NoState { .. }));
}

#[test]
fn a_missing_producer_comes_with_a_hint() {
    #[sink]
    fn named(#[current(name = "fast")] _score: &Score) {}
    #[step]
    fn vector() -> Vec<Score> {
        Vec::new()
    }
    let hint = |mistakes: Vec<String>| mistakes[0].split_once("makes that").unwrap().1.to_owned();
    assert_eq!(hint(mistakes(builder::<()>().step(needy))), "");
    assert_eq!(hint(mistakes(builder::<Score>().step(needy))), "; did you mean `#[input]`?");
    assert_eq!(hint(mistakes(builder::<()>().step(score(1).named("Fats")).sink(named))), r#"; did you mean "Fats"?"#);
    assert_eq!(hint(mistakes(builder::<()>().step(score(1).named("thorough")).sink(named))), "");
    assert!(hint(mistakes(builder::<()>().step(vector).step(needy))).starts_with("; `vector` makes `alloc::vec::Vec<"));
    assert_eq!(mistakes(builder::<()>().sink(note.when_result(|_: &Score| true)).state(Log::default())).len(), 1);
}

#[test]
fn a_name_state_or_payload_that_is_absent_or_of_another_type() {
    #[sink]
    fn text(#[latest(name = "a")] _text: Option<&String>) {}
    #[step]
    fn load(#[payload] _score: &Score, #[state] _limit: &u32) {}
    #[initializer]
    fn init() -> u8 {
        0
    }
    assert!(
        mistakes(builder::<()>().step(score(1).named("a")).sink(text))[0].contains("`score1` gives that name to a")
    );
    assert_eq!(
        mistakes(builder::<()>().step(load)),
        [
            "load: needs `#[payload] _score: &Score`, but no initializer runs before it",
            "load: needs `#[state] _limit: &u32`, but no `.state(..)` has that type"
        ]
    );
    assert_eq!(
        mistakes(builder::<()>().initializer(init).state(1_i32).step(load)),
        [
            "load: needs `#[payload] _score: &Score`, but `init` makes a `u8`",
            "load: needs `#[state] _limit: &u32`, but no `.state(..)` has that type; the pipeline has `i32`"
        ]
    );
    assert!(
        mistakes(builder::<()>().initializer(init).initializer(init))[0].starts_with("init-2: is a second initializer")
    );
    assert!(mistakes(builder::<()>().state(1).state(2))[0].contains("`i32` is given twice"));
}

#[test]
fn a_single_result_from_a_step_that_makes_many() {
    assert_eq!(
        mistakes(builder::<()>().step(many).step(needy)),
        [
            "needy: takes a single `#[current] _score: &Score`, but `many` makes many; take `All<'_, Score>`, or take each as `#[object]` after `.for_each::<Score>()`"
        ]
    );
    assert_eq!(mistakes(builder::<()>().step(many).step(score(2).when(|_| false)).step(needy)).len(), 1);
    builder::<()>().step(many).step(score(2)).step(needy).build().unwrap();
}

#[tokio::test]
async fn explicit_ids_are_unique_and_default_ones_get_a_suffix() {
    let twice = builder::<()>().step(many.with_id("x")).step(many.with_id("x"));
    assert!(mistakes(twice)[0].starts_with("x: has the id of the component at "));

    let (builder, log) = logged();
    builder.step(mark).step(mark).step(mark).sink(note.with_id("mark-2")).build().unwrap().run(()).await.unwrap();
    assert_eq!(log.lines(), ["mark", "mark-3", "mark-4", "mark-2"]);
}

#[test]
fn a_timeout_needs_a_call_that_leaves_the_thread_free() {
    let timeout = Timeout::after(ms(5));
    assert_eq!(
        mistakes(builder::<()>().step(many.wrap(timeout).wrap(Retry::attempts(2)))),
        ["many: is sync, so its `Timeout(5ms)` cannot interrupt it; make it `.blocking()` or async"]
    );
    logged::<()>().0.step(many.wrap(timeout).blocking()).sink(note.wrap(timeout).background()).build().unwrap();
}

#[test]
fn options_and_settings_that_cannot_work() {
    let wrong = logged::<()>()
        .0
        .step(mark.named("x").discard_on_error())
        .step(many.wrap(Retry::attempts(0)).wrap(CircuitBreaker::new().failure_rate(50.0)))
        .step(fail.wrap(RateLimit::per_second(0)).wrap(ConcurrencyLimit::new(0)))
        .step(step_fn("option", |_| Ok(Some(1))))
        .step(step_fn("result", |_| Ok("x".parse::<u8>())))
        .sink(slow_note.blocking())
        .background_capacity(0);
    assert_eq!(
        mistakes(wrong),
        [
            "-: `background_capacity` must be at least 1",
            "mark: has the name \"x\", but no result of its own to give it to",
            "mark: has `discard_on_error`, but does not run per object",
            "many: has a wrong `Retry(0)`: attempts count calls, so there must be at least 1",
            "many: has a wrong `CircuitBreaker`: a rate must be above 0 and at most 1, not 50",
            "fail: has a wrong `RateLimit(0 per 1s)`: calls and period must be above zero",
            "fail: has a wrong `ConcurrencyLimit(0)`: the limit must be at least 1",
            "option: is a closure that returns `Option<i32>`; add `.flatten()` to register what is inside",
            "result: is a closure that returns `Ok(Result<u8, ParseIntError>)`; use `?`, so that the error is not taken for a result",
            "slow_note: is async, and `.blocking()` is for sync functions",
        ]
    );
}

#[test]
fn objects_that_are_absent_or_mixed() {
    #[step]
    fn of_number(#[object] number: &u32) -> Score {
        Score(*number)
    }
    #[step]
    fn of_letter(#[object] _letter: &char, #[current] _score: &Score) {}

    let letters = builder::<()>().index_with(|_: &String| vec!['a']);
    assert_eq!(
        mistakes(letters.step(of_number)),
        [
            "-: an indexer takes `&String`, which is neither the payload nor the input",
            "of_number: needs `#[object] number: &u32`, but no indexer picks such objects before it; the pipeline has `char`"
        ]
    );
    let both = builder::<()>().index_with(|(): &()| vec!['a']).index_with(|(): &()| vec![1_u32]);
    assert_eq!(
        mistakes(both.step(of_number).step(of_letter)),
        ["of_letter: mixes what belongs to each `char` with what belongs to each `u32`; a call has one object"]
    );
}

#[test]
fn an_optional_name_needs_no_producer_unless_it_looks_misspelt() {
    #[sink]
    fn optional(#[current(name = "fsat")] _score: Option<&Score>) {}

    assert!(
        mistakes(builder::<()>().step(score(1).named("fast")).sink(optional))[0].ends_with(r#"did you mean "fast"?"#)
    );
    builder::<()>().step(score(1).named("thorough")).sink(optional).build().unwrap();
}

#[test]
fn two_parameters_that_must_get_the_same_result() {
    #[sink]
    fn twice(#[current] _home: &Score, #[current] _away: &Score) {}
    #[sink]
    fn inherited_twice(#[latest] _home: Option<&Score>, #[latest] _away: &Score) {}
    #[sink]
    fn new_and_old(#[current] _new: &Score, #[latest] _old: &Score) {}
    #[sink]
    fn half_named(#[current(name = "home")] _home: &Score, #[current] _away: &Score) {}

    let away_first = || builder::<()>().step(score(1)).step(score(2).named("home"));
    assert_eq!(
        mistakes(away_first().sink(twice)),
        ["twice: takes `#[current] _home: &Score` and `#[current] _away: &Score`, which would both get the same \
          result; give each meaning a type of its own, or name the steps' results with `.named(..)` and take each \
          with `#[current(name = \"..\")]`"]
    );
    assert_eq!(mistakes(away_first().sink(inherited_twice).sink(new_and_old).sink(half_named)).len(), 3);
    builder::<()>().step(score(2).named("home")).step(score(1)).sink(half_named).build().unwrap();
}

#[test]
fn parameters_of_one_type_that_can_differ_are_accepted() {
    #[sink]
    fn newest_and_all(#[current] _newest: &Score, #[current] _all: All<'_, Score>, #[latest] _ever: All<'_, Score>) {}
    #[sink]
    fn own_or_inherited(#[current] _own: Option<&Score>, #[latest] _any: &Score) {}

    let builder = builder::<()>().step(score(1).when(|_| false));
    builder.sink(newest_and_all.when_result(|_: &Score| true)).sink(own_or_inherited).build().unwrap();
}

#[test]
fn all_of_a_type_that_steps_make_only_as_a_collection() {
    #[step]
    fn vector() -> Vec<Score> {
        Vec::new()
    }
    #[step]
    fn total(#[current] _scores: All<'_, Score>) {}
    #[step]
    fn inherited(#[latest] _scores: All<'_, Score>) {}

    assert_eq!(
        mistakes(builder::<()>().step(vector).step(total)),
        ["total: takes `#[current] _scores: All<Score>`, which would always be empty, because the `Vec<Score>` that \
          `vector` makes is one result; return `Many<Score>` there, or take `&Vec<Score>`"]
    );
    let nested = builder::<()>().step(step_fn("array", |_| Ok([Score(1)]))).build().unwrap();
    assert_eq!(mistakes(builder::<()>().step(nested).step(total)).len(), 1);
    assert_eq!(mistakes(builder::<()>().step(vector).step(inherited)).len(), 1);
    builder::<()>().step(total).step(inherited).step(vector).step(many).step(total).build().unwrap();
}

#[test]
fn a_wrong_condition_is_named_as_it_was_written() {
    let step = || score(1).with_id("rate");
    assert_eq!(
        mistakes(builder::<u32>().step(step().when_result(|_: &u32| true))),
        ["rate: has `when_result` on `u32`, but no earlier step makes that; it is the input, so use `when_input`"]
    );
    assert_eq!(
        mistakes(builder::<()>().index_with(|_: &()| vec![1_u8]).step(step().when_result(|_: &u8| true))),
        ["rate: has `when_result` on `u8`, but no earlier step makes that; it is an object, so use `when_object`"]
    );
    assert_eq!(
        mistakes(builder::<()>().step(many).step(step().when_result(|_: &Score| true))),
        ["rate: has `when_result` on `Score`, but `many` makes many, and a condition tests a single result"]
    );
    assert_eq!(
        mistakes(builder::<()>().step(step().when_object(|_: &u8| true))),
        ["rate: has `when_object` on `u8`, but no indexer picks such objects before it"]
    );
}
