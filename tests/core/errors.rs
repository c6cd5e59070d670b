//! Errors, panics and their handlers.

use anyhow::Context as _;
use pipeline::Error;
use pipeline::prelude::*;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn an_unhandled_error_ends_the_run_and_keeps_the_partial_output() {
    let (builder, log) = logged();
    let error =
        builder.step(score(1)).step(fail).step(mark.pinned()).sink(note).build().unwrap().run(()).await.unwrap_err();
    assert_eq!(error.to_string(), "step `fail` of pipeline `test` failed: boom 1");
    assert_eq!(error.downcast_ref(), Some(&Boom(1)));
    assert!(std::error::Error::source(&error).unwrap().is::<Boom>());
    assert_eq!((scores(error.output()), error.output().ending()), (vec![1], Ending::Failed));
    let statuses = Vec::from_iter(error.output().calls().map(|call| call.status()));
    assert_eq!(statuses, [Status::Done, Status::Failed, Status::NotRun, Status::NotRun]);
    assert!(log.lines().is_empty());

    let (builder, log) = logged();
    let pipeline = builder.sink(note).sink(failing_sink).sink(note).sink(note.background()).build().unwrap();
    assert_eq!(pipeline.run(()).await.unwrap_err().component().unwrap().id(), "failing_sink");
    pipeline.close().await.unwrap();
    assert_eq!(log.lines(), ["note"]);
}

#[tokio::test(start_paused = true)]
async fn the_users_type_survives_wrappers_anyhow_and_other_pipelines() {
    #[step]
    async fn bare() -> anyhow::Result<()> {
        Err(Boom(1).into())
    }
    #[step]
    async fn explained() -> anyhow::Result<()> {
        Err(Boom(1)).context("while trying")
    }
    #[step]
    async fn as_context() -> anyhow::Result<()> {
        Err(std::fmt::Error).context(Boom(1))
    }
    #[step]
    async fn relayed() -> anyhow::Result<()> {
        builder().step(as_context).build()?.run(()).await.context("inner")?;
        Ok(())
    }
    let timeout = Timeout::after(ms(10));
    let wrapped = builder().step(bare.wrap(timeout).wrap(Retry::attempts(2)).wrap(CircuitBreaker::new()));
    for builder in [wrapped, builder().step(explained), builder().step(as_context), builder().step(relayed)] {
        assert_eq!(builder.build().unwrap().run(()).await.unwrap_err().downcast_ref(), Some(&Boom(1)));
    }
    let error = builder().step(explained).build().unwrap().run(()).await.unwrap_err();
    assert_eq!(error.error().to_string(), "while trying: boom 1");
}

#[tokio::test]
async fn handlers_chain_and_see_the_run() {
    let step = fail.on_error(|_| Err(Boom(2).into())).on_error_with(|error, call| {
        assert_eq!((call.tag().id(), call.pipeline_tag().pipeline()), ("fail", "test"));
        let seen = [error.downcast_ref::<Boom>().unwrap().0, *call.input()?, call.current::<Score>()?.0];
        Ok(Score(seen.iter().sum::<u32>() + call.context().get::<u32>("k").unwrap()))
    });
    let pipeline = builder::<u32>().step(score(300)).step(step.on_error(|_| unreachable!())).build().unwrap();
    let output = pipeline.run_with(10, Context::new().with("k", 4000_u32)).await.unwrap();
    assert_eq!(scores(&output), [300, 4312]);
    let report = output.calls().last().unwrap();
    assert_eq!((report.status(), report.error().unwrap().downcast_ref()), (Status::Recovered, Some(&Boom(1))));
}

#[tokio::test(start_paused = true)]
async fn a_recovered_sink_lets_later_ones_run() {
    let (builder, log) = logged();
    let sink = failing_sink.on_error_with(|error, call| {
        call.state::<Log>()?.push(format!("{error} after {:?}", scores(call.output().unwrap())));
        Ok(())
    });
    builder.step(score(1)).sink(sink).sink(note).build().unwrap().run(()).await.unwrap();
    assert_eq!(log.lines(), ["boom 2 after [1]", "note"]);
}

#[tokio::test(start_paused = true)]
async fn default_handlers_serve_components_that_have_none() {
    fn tell(error: Error, call: &Call<'_>) -> Result<(), Error> {
        call.state::<Log>()?.push(format!("{}: {error}", call.id()));
        Ok(())
    }
    let (builder, log) = logged();
    let builder = builder.step(fail).step(fail.on_error(|_| Ok(Score(5)))).on_step_error(tell).on_sink_error(tell);
    let error = builder.sink(failing_sink).sink(failing_sink.on_error(Err)).build().unwrap().run(()).await.unwrap_err();
    assert_eq!(log.lines(), ["fail: boom 1", "failing_sink: boom 2"]);
    assert_eq!((error.component().unwrap().id(), scores(error.output())), ("failing_sink-2", vec![5]));
}

#[tokio::test]
async fn the_pipelines_handlers_replace_the_error_or_recover() {
    let replacing =
        || builder().step(score(1)).step(fail).on_error(|failure| Err(Boom(scores(failure.output())[0] + 10).into()));
    let error = replacing().build().unwrap().run(()).await.unwrap_err();
    assert_eq!((error.component().unwrap().id(), error.downcast_ref()), ("fail", Some(&Boom(11))));

    let output = replacing().on_error(|_| Ok(())).build().unwrap().run(()).await.unwrap();
    assert_eq!((scores(&output), output.ending()), (vec![1], Ending::Recovered));
    assert!(output.error().unwrap().is::<Boom>());
}

#[tokio::test]
async fn a_panic_anywhere_is_an_error_like_any_other() {
    #[step]
    fn sync() -> Score {
        panic_quietly("oops")
    }
    #[step]
    async fn asynchronous() -> Score {
        tokio::task::yield_now().await;
        panic_quietly("oops")
    }
    struct Broken;
    impl Wrapper for Broken {
        async fn around(&self, _: Next<'_>) -> Result<Outcome, Error> {
            panic_quietly("oops")
        }
    }
    for (index, builder) in [
        builder().step(sync),
        builder().step(sync.blocking()),
        builder().step(asynchronous),
        builder().step(score(1).wrap(Broken)),
        builder().step(fail.on_error(|_| panic_quietly("oops"))),
        builder().step(score(1).when(|_| panic_quietly("oops"))),
        builder().step(score(1).evaluate(|_| panic_quietly("oops"))),
        builder().sink(sink_fn("sink", |_| panic_quietly("oops"))),
        builder().step(fail).on_error(|_| panic_quietly("oops")),
        builder().on_output(|_| panic_quietly("oops")),
        builder().author(|(), _| panic_quietly("oops")),
        builder().index_with(|(): &()| -> Vec<u8> { panic_quietly("oops") }),
    ]
    .into_iter()
    .enumerate()
    {
        let error = builder.build().unwrap().run(()).await.unwrap_err();
        assert_eq!(error.fault(), Some(&Fault::Panicked { message: "oops".into() }), "case {index}");
    }
    let recovering = builder().step(sync.on_error(|_| panic_quietly("again")).on_error(|_| Ok(Score(1))));
    assert_eq!(scores(&recovering.build().unwrap().run(()).await.unwrap()), [1]);
}

#[test]
fn the_error_passes_through_anyhow_and_boxes() {
    let passed = anyhow::Error::from(Error::permanent(Boom(1)));
    assert!(passed.root_cause().is::<Boom>());
    let back = Error::from(passed);
    assert!(back.is::<Boom>() && back.is_permanent());
    assert_eq!(Box::<dyn std::error::Error>::from(back).to_string(), "boom 1");
}

#[test]
fn the_crates_error_can_be_the_source_of_a_derived_one() {
    #[derive(Debug, thiserror::Error)]
    enum AppError {
        #[error("the lookup failed")]
        Lookup(#[from] pipeline::Error),
    }

    for (cause, is_permanent) in [(pipeline::Error::from(Boom(1)), false), (pipeline::Error::permanent(Boom(1)), true)]
    {
        let error = pipeline::Error::from(AppError::from(cause));
        assert_eq!(error.to_string(), "the lookup failed: boom 1");
        assert_eq!(error.downcast_ref(), Some(&Boom(1)));
        assert_eq!(error.is_permanent(), is_permanent);
    }
}
