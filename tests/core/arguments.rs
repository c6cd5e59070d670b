//! Every kind of parameter.

use std::borrow::Cow;
use std::sync::Arc;

use pipeline::prelude::*;

use crate::support::*;

fn values(all: All<'_, Score>) -> Vec<u32> {
    all.map(|score| score.0).collect()
}

#[tokio::test]
async fn the_input_is_lent_as_anything_it_borrows_as() {
    #[sink]
    fn read(#[input] whole: &Vec<u8>, #[input] slice: &[u8], #[state] log: &Log) {
        log.push(format!("{whole:?} {slice:?}"));
    }
    let (builder, log) = logged::<Vec<u8>>();
    builder.sink(read).build().unwrap().run(vec![1, 2]).await.unwrap();
    assert_eq!(log.lines(), ["[1, 2] [1, 2]"]);
}

#[tokio::test]
async fn current_and_latest_by_type_in_all_three_forms() {
    #[sink]
    fn current(#[current] one: &Score, #[current] all: All<'_, Score>, #[state] log: &Log) {
        log.push(format!("{one:?} {:?}", values(all)));
    }
    #[sink]
    fn latest(#[latest] one: &Score, #[latest] all: All<'_, Score>, #[state] log: &Log) {
        log.push(format!("{one:?} {:?}", values(all)));
    }
    #[sink]
    fn optional(
        #[current] current: Option<&Score>,
        #[latest] latest: Option<&Score>,
        #[current] all: All<'_, Score>,
        #[state] log: &Log,
    ) {
        log.push(format!("{current:?} {latest:?} {:?}", values(all)));
    }
    let earlier = builder().step(score(1)).build().unwrap().run(()).await.unwrap();

    let (builder, log) = logged();
    let pipeline = builder.step(score(2)).step(score(3)).sink(current).sink(latest).sink(optional).build().unwrap();
    pipeline.run_with((), Context::new().inherit(&earlier)).await.unwrap();
    assert_eq!(log.lines(), ["Score(3) [2, 3]", "Score(3) [1, 2, 3]", "Some(Score(3)) Some(Score(3)) [2, 3]"]);

    let (builder, log) = logged();
    builder.sink(optional).sink(latest).build().unwrap().run_with((), Context::new().inherit(&earlier)).await.unwrap();
    assert_eq!(log.lines(), ["None Some(Score(1)) []", "Score(1) [1]"]);
}

#[tokio::test]
async fn current_and_latest_by_name_in_all_three_forms() {
    #[sink]
    fn current(
        #[current(name = "a")] one: &Score,
        #[current(name = "b")] maybe: Option<&Score>,
        #[current(name = "old")] none: Option<&Score>,
        #[current(name = "a")] all: All<'_, Score>,
        #[state] log: &Log,
    ) {
        log.push(format!("{one:?} {maybe:?} {none:?} {:?}", values(all)));
    }
    #[sink]
    fn latest(
        #[latest(name = "old")] one: &Score,
        #[latest(name = "a")] maybe: Option<&Score>,
        #[latest(name = "unknown")] none: Option<&Score>,
        #[latest(name = "a")] all: All<'_, Score>,
        #[state] log: &Log,
    ) {
        log.push(format!("{one:?} {maybe:?} {none:?} {:?}", values(all)));
    }
    let earlier =
        builder().step(score(1).named("old")).step(score(2).named("a")).build().unwrap().run(()).await.unwrap();
    let (builder, log) = logged();
    let builder = builder.step(score(3).named("a")).step(score(4).named("a")).step(score(5).named("b"));
    let pipeline = builder.sink(current).sink(latest).build().unwrap();
    let output = pipeline.run_with((), Context::new().inherit(&earlier)).await.unwrap();

    assert_eq!(log.lines(), ["Score(4) Some(Score(5)) None [3, 4]", "Score(1) Some(Score(4)) None [2, 3, 4]"]);
    assert_eq!(output.results().current_named::<Score>("old"), None);
    assert_eq!(output.results().latest_named("old"), Some(&Score(1)));
    assert_eq!(values(output.results().all_named("a")), [2, 3, 4]);
}

#[tokio::test]
async fn an_inherited_name_with_another_type_is_an_error_in_every_form() {
    #[sink]
    fn one(#[latest(name = "a")] _text: &String) {}
    #[sink]
    fn maybe(#[latest(name = "a")] _text: Option<&String>) {}
    #[sink]
    fn all(#[latest(name = "a")] _text: All<'_, String>) {}

    let earlier = builder().step(score(1).named("a")).build().unwrap().run(()).await.unwrap();
    for builder in [builder().sink(one), builder().sink(maybe), builder().sink(all)] {
        let error = builder.build().unwrap().run_with((), Context::new().inherit(&earlier)).await.unwrap_err();
        assert!(error.to_string().ends_with("but found `Score` instead of `String`"), "{error}");
    }
}

#[tokio::test]
async fn a_step_that_made_nothing_leaves_the_result_before_it_newest() {
    #[step]
    fn nothing() -> Option<Score> {
        None
    }
    #[step]
    fn double(#[current] score: &Score) -> Score {
        Score(score.0 * 2)
    }
    let output = builder().step(score(4)).step(nothing).step(double).build().unwrap().run(()).await.unwrap();
    assert_eq!(scores(&output), [4, 8]);

    let error = builder().step(nothing).step(double).build().unwrap().run(()).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "step `double` of pipeline `test` failed: \
         `double` needs `#[current] score: &Score`, but this run has no such `Score`"
    );
    assert!(matches!(error.fault(), Some(Fault::MissingArgument { .. })));
}

#[tokio::test]
async fn text_in_the_context_reads_as_str_and_string_however_it_was_stored() {
    #[sink]
    fn read(#[context("k")] a: &str, #[context("k")] b: &String, #[context("k")] c: Option<&str>, #[state] log: &Log) {
        log.push(format!("{a} {b} {c:?}"));
    }
    let (builder, log) = logged();
    let pipeline = builder.sink(read).build().unwrap();
    let new = Context::new;
    for context in [
        new().with("k", "en"),
        new().with("k", "en".to_owned()),
        new().with("k", Box::<str>::from("en")),
        new().with("k", Arc::<str>::from("en")),
        new().with("k", Cow::Borrowed("en")),
    ] {
        pipeline.run_with((), context).await.unwrap();
    }
    assert_eq!(log.lines(), ["en en Some(\"en\")"; 5]);
}

#[tokio::test]
async fn a_context_entry_of_another_type_is_an_error_even_for_an_option() {
    #[step]
    fn optional(#[context("limit")] limit: Option<&u32>) -> Score {
        Score(limit.copied().unwrap_or(9))
    }
    #[sink]
    fn required(#[context("limit")] _limit: &u32) {}

    let pipeline = builder().step(optional).sink(required).build().unwrap();
    let error = pipeline.run(()).await.unwrap_err();
    assert_eq!(scores(error.output()), [9]);
    assert!(error.to_string().contains(r#"`required` needs `#[context("limit")] _limit: &u32`"#), "{error}");

    let error = pipeline.run_with((), Context::new().with("limit", 3_i64)).await.unwrap_err();
    assert_eq!(error.component().unwrap().id(), "optional");
    assert!(error.to_string().ends_with("found `i64` instead of `u32`"), "{error}");
}

#[test]
fn a_context_prints_no_values() {
    let context = Context::new().with("token", "secret".to_owned());
    assert_eq!(format!("{context:?}"), r#"{"token": alloc::string::String}"#);
    assert_eq!(Vec::from_iter(context.keys()), ["token"]);
}

#[tokio::test]
async fn arguments_by_type() {
    #[initializer]
    fn load() -> &'static str {
        "payload"
    }
    #[sink]
    async fn read(
        results: &Results,
        context: &Context,
        run: &PipelineTag,
        me: &ComponentTag,
        uids: &UidGenerator,
        output: &Output,
        #[payload] payload: &&'static str,
        #[state] log: &Log,
    ) {
        assert_eq!((me.pipeline_tag(), output.tag()), (run, run));
        assert_eq!(output.payload(), Some(payload));
        let score = results.current::<Score>();
        log.push(format!("{score:?} {:?} {} {} {payload}", context.get::<u8>("k"), me.id(), uids.generate()));
    }
    let (builder, log) = logged();
    let builder = builder.uid_generator(UidGenerator::custom(|_| "uid".into())).initializer(load).step(score(1));
    builder.sink(read).build().unwrap().run_with((), Context::new().with("k", 2_u8)).await.unwrap();
    assert_eq!(log.lines(), ["Some(Score(1)) Some(2) read uid payload"]);
}

#[tokio::test]
async fn users_add_types_and_options_of_them() {
    struct Tenant(u32);
    impl FromRun for Tenant {
        fn from_run(call: &Call<'_>) -> Result<Option<Self>, pipeline::Error> {
            Ok(call.context().get::<str>("tenant").map(str::parse).transpose()?.map(Tenant))
        }
    }
    #[step]
    fn optional(tenant: Option<&Tenant>) -> Score {
        Score(tenant.map_or(0, |tenant| tenant.0))
    }
    #[step]
    fn required(tenant: &Tenant) -> Score {
        Score(tenant.0 + 1)
    }
    let pipeline = builder().step(optional).step(required).build().unwrap();
    assert_eq!(scores(&pipeline.run_with((), Context::new().with("tenant", "7")).await.unwrap()), [7, 8]);

    let absent = pipeline.run(()).await.unwrap_err();
    assert_eq!(scores(absent.output()), [0]);
    assert!(absent.to_string().contains("`required` needs `tenant: &Tenant`"), "{absent}");

    let wrong = pipeline.run_with((), Context::new().with("tenant", "x")).await.unwrap_err();
    assert!(wrong.error().is::<std::num::ParseIntError>());
}

#[tokio::test]
async fn closures_read_the_run_through_their_call() {
    let (builder, log) = logged::<u32>();
    let pipeline = builder
        .step(step_fn("guard", |call| call.input::<u32>().map(drop)))
        .step(step_fn("maybe", |call| Ok(call.input::<u32>()?.checked_sub(1).map(Score))).flatten())
        .step(step_fn("many", |_| Ok(Many(vec![Score(5), Score(6)]))).flatten())
        .step(step_fn_async("sum", |call| {
            let sum: u32 = call.all_current::<Score>().map(|score| score.0).sum();
            async move { Ok(Score(sum)) }
        }))
        .sink(sink_fn("print", |call| {
            call.state::<Log>()?.push(call.current::<Score>()?.0);
            Ok(())
        }))
        .sink(sink_fn_async("wrong", |call| std::future::ready(call.input::<String>().map(drop))))
        .build()
        .unwrap();
    let error = pipeline.run(0).await.unwrap_err();
    assert!(error.to_string().ends_with("found `u32` instead of `String`"), "{error}");
    assert_eq!(scores(pipeline.run(3).await.unwrap_err().output()), [2, 5, 6, 13]);
    assert_eq!(log.lines(), ["11", "13"]);
}

#[tokio::test]
async fn the_message_for_a_wrong_type_tells_namesakes_apart() {
    mod other {
        pub struct Score;
    }
    #[step]
    fn read(#[context("score")] _score: &Score) {}

    let pipeline = builder::<()>().step(read).build().unwrap();
    let error = pipeline.run_with((), Context::new().with("score", other::Score)).await.unwrap_err().to_string();
    assert!(error.ends_with("::other::Score` instead of `core::support::Score`"), "{error}");
}
