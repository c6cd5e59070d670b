//! Return shapes, options, and the ordinary Rust that the attributes must leave alone.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use pipeline::prelude::*;
use pipeline::{Error, Family};

use crate::support::*;

#[tokio::test]
async fn every_return_shape_also_behind_an_alias() {
    type Fallible<T> = Result<T, Boom>;
    type Perhaps = Option<Score>;
    type Lots = Fallible<Many<Score>>;

    macro_rules! steps {
        ($($name:ident -> $ty:ty = $value:expr;)*) => {{
            $(#[step] fn $name() -> $ty { $value })*
            let sync = builder()$(.step($name))*;
            let asynchronous = {
                $(#[step] async fn $name() -> $ty { $value })*
                builder()$(.step($name))*
            };
            [sync, asynchronous]
        }};
    }
    let builders = steps! {
        plain -> Score = Score(1);
        some -> Option<Score> = Some(Score(2));
        none -> Perhaps = None;
        many -> Many<Score> = [3, 4].map(Score).into_iter().collect();
        empty -> Many<Score> = Many::default();
        ok -> Fallible<Score> = Ok(Score(5));
        ok_some -> anyhow::Result<Perhaps> = Ok(Some(Score(6)));
        ok_none -> Result<Option<Score>, String> = Ok(None);
        ok_many -> Lots = Ok(vec![Score(7), Score(8)].into());
        ok_unit -> Result<(), Box<dyn std::error::Error + Send + Sync>> = Ok(());
        vector -> Result<Vec<Score>, Error> = Ok(vec![Score(9)]);
    };
    for builder in builders {
        let output = builder.build().unwrap().run(()).await.unwrap();
        assert_eq!(scores(&output), [1, 2, 3, 4, 5, 6, 7, 8]);
        assert_eq!(output.results().current(), Some(&vec![Score(9)]));
        assert_eq!(output.results().entries().len(), 9);
    }
}

#[tokio::test]
async fn a_block_is_a_component_with_state_also_in_an_arc() {
    struct HTTPCounter(AtomicU32);

    #[step]
    impl HTTPCounter {
        const FIRST: u32 = 1;

        fn new() -> Self {
            Self(AtomicU32::new(Self::FIRST))
        }

        async fn count(&self) -> Score {
            Score(self.0.fetch_add(1, SeqCst))
        }
    }

    struct Printer(Log);

    #[sink]
    impl Printer {
        fn print(&self, #[current] score: &Score) {
            self.0.push(score.0);
        }
    }

    let (counter, log) = (Arc::new(HTTPCounter::new()), Log::default());
    let pipeline = builder().step(counter.clone()).sink(Printer(log.clone())).build().unwrap();
    pipeline.run(()).await.unwrap();
    let output = pipeline.run(()).await.unwrap();
    assert_eq!(log.lines(), ["1", "2"]);
    assert_eq!(counter.count().await, Score(3));
    assert_eq!(Vec::from_iter(output.calls().map(|call| call.id())), ["http_counter", "printer"]);
}

#[tokio::test]
async fn generic_functions_and_blocks() {
    #[step]
    fn parse<T>(#[input] text: &str) -> Result<Option<T>, T::Err>
    where
        T: FromStr<Err: std::error::Error + Send + Sync + 'static>,
    {
        (!text.is_empty()).then(|| text.parse()).transpose()
    }
    #[step]
    fn repeat<T: Copy, const N: usize>(#[current] value: &T) -> [T; N] {
        [*value; N]
    }
    struct Prefix<T>(T);

    #[step]
    impl<T: Display> Prefix<T> {
        async fn show(&self, #[current] pair: &[u8; 2]) -> String {
            format!("{}{pair:?}", self.0)
        }
    }
    let pipeline = builder::<String>().step(parse::<u8>).step(repeat::<u8, 2>).step(Prefix('#')).build().unwrap();
    assert_eq!(pipeline.run("7".into()).await.unwrap().results().current::<String>().unwrap(), "#[7, 7]");
    assert!(pipeline.run("x".into()).await.unwrap_err().error().is::<std::num::ParseIntError>());
}

#[tokio::test]
async fn ordinary_rust_still_works() {
    #[allow(dead_code, reason = "it only has to shadow the prelude's")]
    struct Result;

    /// Documented, recursive, destructuring, with a lifetime and a keyword for a name.
    #[step]
    #[inline]
    fn r#match<'a>(#[current] &Score(n): &'a Score, #[current] all: All<'a, Score>) -> Score {
        if n == 0 { Score(all.len() as u32) } else { Score(r#match(&Score(n - 1), all).0 + 2) }
    }
    #[step]
    fn call(#[current] call: &Score, #[current] mut argument0: All<'_, Score>) -> Score {
        Score(call.0 + argument0.next().unwrap().0)
    }
    let output = builder().step(score(3)).step(r#match).step(call).build().unwrap().run(()).await.unwrap();
    assert_eq!(scores(&output), [3, 7, 10]);
    assert_eq!(output.status("match"), Some(Status::Done));
    let call = call().call(&Score(1), All::from(&[Score(2)]));
    assert_eq!(call, Score(3));
}

fn is_wanted(context: &Context) -> bool {
    context.contains("wanted")
}

fn seven(_: Error) -> Result<Score, Error> {
    Ok(Score(7))
}

#[step(id = "attribute", name = "attribute", when = is_wanted, error_handler = seven, evaluate = |_| Strategy::Stop, pinned)]
fn optioned() -> Result<Score, Boom> {
    Err(Boom(0))
}

#[tokio::test]
async fn the_options_of_a_step_attribute() {
    let pipeline = builder().step(score(1).evaluate(|_| Strategy::Stop)).step(optioned).build().unwrap();
    assert_eq!(pipeline.run(()).await.unwrap().status("attribute"), Some(Status::Skipped));
    let output = pipeline.run_with((), Context::new().with("wanted", ())).await.unwrap();
    assert_eq!(output.results().current_named("attribute"), Some(&Score(7)));

    let pipeline = builder().step(optioned).step(score(1)).build().unwrap();
    assert_eq!(scores(&pipeline.run_with((), Context::new().with("wanted", ())).await.unwrap()), [7]);
}

#[tokio::test]
async fn builder_options_beat_those_of_a_step_attribute() {
    let step = optioned.with_id("builder").named("builder").when(|_| true).on_error(|_| Ok(Score(8)));
    let step = step.evaluate(|_| Strategy::Continue);
    let output = builder().step(step.clone()).step(score(1)).build().unwrap().run(()).await.unwrap();
    assert_eq!(scores(&output), [8, 1]);
    assert_eq!(output.results().current_named("builder"), Some(&Score(8)));
    assert_eq!(output.status("builder"), Some(Status::Recovered));

    let stopped = builder().step(score(1).evaluate(|_| Strategy::Stop)).step(step.unpinned());
    assert_eq!(scores(&stopped.build().unwrap().run(()).await.unwrap()), [1]);
}

#[tokio::test]
async fn the_options_of_a_sink_attribute_and_those_that_beat_them() {
    fn tell(error: Error, call: &Call<'_>) -> Result<(), Error> {
        call.state::<Log>()?.push(format!("{}: {error}", call.id()));
        Ok(())
    }
    #[sink(id = "attribute", background, error_handler_with = tell, when_result = |score: &Score| score.0 > 0)]
    fn publish() -> Result<(), Boom> {
        Err(Boom(3))
    }
    #[sink(error_handler = |_| Ok(()), blocking)]
    fn quiet() -> Result<(), Boom> {
        Err(Boom(4))
    }
    let (builder, log) = logged();
    let output = builder.step(score(1)).sink(publish).sink(quiet).build().unwrap().run(()).await.unwrap();
    assert_eq!(output.background().await.len(), 1);
    assert_eq!(log.lines(), ["attribute: boom 3"]);

    let (builder, log) = logged();
    let sink = publish.with_id("builder").foreground().on_error(Err);
    let error = builder.step(score(1)).sink(sink).build().unwrap().run(()).await.unwrap_err();
    assert_eq!(error.component().unwrap().id(), "builder");
    assert!(log.lines().is_empty());
}

const LISTED_LINE: u32 = line!() + 3;

#[sink]
async fn listed(#[current(name = "best")] _score: Option<&Score>, #[context("k")] _k: &str, _run: &PipelineTag) {}

#[test]
fn an_application_lists_its_components() {
    let _ = listed();
    let all = pipeline::components();
    let listed = all.iter().find(|signature| signature.id == "listed").unwrap();
    assert_eq!(
        listed.to_string(),
        r#"async sink listed(#[current(name = "best")] _score: Option<&Score>, #[context("k")] _k: &str, _run: &PipelineTag)"#
    );
    assert_eq!((listed.family, listed.location.file, listed.location.line), (Family::Sink, file!(), LISTED_LINE));
    assert!(all.iter().any(|signature| signature.to_string() == r#"step attribute() -> Score named "attribute""#));
    assert!(all.iter().any(|signature| signature.id == "http_counter"));
}

#[tokio::test]
async fn a_builders_condition_replaces_only_one_on_the_same_thing() {
    #[sink(when_result = |score: &Score| score.0 > 100)]
    fn alarm() {}

    for (sink, status) in [(alarm.when(|_| true), Status::Skipped), (alarm.when_result(|_: &Score| true), Status::Done)]
    {
        assert_eq!(
            builder().step(score(1)).sink(sink).build().unwrap().run(()).await.unwrap().status("alarm"),
            Some(status)
        );
    }
}

#[tokio::test]
async fn names_and_keys_can_be_constants() {
    const KEY: &str = "k";
    #[step]
    fn add<T: Copy + Into<u32>>(#[current(name = KEY)] score: &Score, #[context(KEY)] more: &T) -> Score {
        Score(score.0 + (*more).into())
    }
    let pipeline = builder().step(score(1).named(KEY)).step(add::<u8>).build().unwrap();
    assert_eq!(scores(&pipeline.run_with((), Context::new().with(KEY, 2_u8)).await.unwrap()), [1, 3]);
}
