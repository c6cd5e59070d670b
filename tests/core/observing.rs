//! Spans, observers and descriptions.

use std::io;
use std::sync::Arc;

use pipeline::prelude::*;
use pipeline::{Completion, Observer, Origin, RunObserver};
use tracing_subscriber::fmt::format::FmtSpan;

use crate::support::*;

impl io::Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(String::from_utf8_lossy(line).trim());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends this thread's traces to the log.
fn trace(spans: FmtSpan) -> (Log, tracing::subscriber::DefaultGuard) {
    // With a single subscriber, tracing decides for all threads by whichever first meets a call site.
    static SECOND: std::sync::LazyLock<tracing::Dispatch> =
        std::sync::LazyLock::new(|| tracing_subscriber::registry().into());
    std::sync::LazyLock::force(&SECOND);
    let log = Log::default();
    let writer = log.clone();
    let format = tracing_subscriber::fmt().with_ansi(false).with_target(false).without_time().with_span_events(spans);
    (log, tracing::subscriber::set_default(format.with_writer(move || writer.clone()).finish()))
}

#[tokio::test]
async fn runs_and_components_are_spans_also_on_other_threads() {
    #[initializer]
    fn load() -> u8 {
        tracing::info!("loading");
        0
    }
    #[step(blocking)]
    fn work(#[object] _object: &char) {
        tracing::info!("working");
    }
    #[sink(background)]
    fn publish() {
        tracing::info!("publishing");
    }
    let (log, _guard) = trace(FmtSpan::NONE);
    let builder = builder().initializer(load).index_with(|_: &u8| vec!['a']).step(work).sink(publish);
    let builder =
        builder.tags(|(), _| Tags::new().label("region", "eu")).tags(|(), _| Tags::new().field("user", "a\nb"));
    let output = builder.build().unwrap().run(()).await.unwrap();
    output.background().await;

    let uid = output.tag().uid();
    let run = format!(r#"INFO run{{pipeline="test" uid="{uid}" author="anonymous" tags=region="eu", user="a\nb"}}"#);
    assert_eq!(log.lines()[0], format!(r#"{run}:initializer{{id="load"}}: loading"#));
    assert_eq!(log.lines()[1], format!(r#"{run}:step{{id="work" object=0}}: working"#));
    assert!(log.lines()[2].ends_with(r#"}:sink{id="publish"}: publishing"#) && log.lines()[2].contains(uid));
}

#[tokio::test(start_paused = true)]
async fn spans_tell_how_they_ended_and_a_background_failure_is_logged_at_once() {
    let (log, _guard) = trace(FmtSpan::CLOSE);
    let pipeline = builder().step(fail.on_error(|_| Ok(Score(0)))).sink(failing_sink.background()).build().unwrap();
    pipeline.run(()).await.unwrap().background().await;
    let lines = log.lines();
    assert!(lines[0].contains(r#"step{id="fail" status=Recovered error="boom 1"}"#), "{lines:#?}");
    assert!(
        lines[2].starts_with("ERROR background sink `failing_sink` of pipeline `test` failed in run "),
        "{lines:#?}"
    );
    assert!(lines[2].ends_with(r#": "boom 2""#), "{lines:#?}");
}

impl Observer for Log {
    fn run_started(&self, run: &Output, tags: &Tags) -> Option<Arc<dyn RunObserver>> {
        self.push(format!("{} starts with {tags}", run.tag().pipeline()));
        Some(Arc::new(self.clone()))
    }
}

impl RunObserver for Log {
    fn call_ended(&self, call: &Call<'_>, end: &Completion<'_>) {
        self.push(format!("{} {:?} {:?} {:?}", call.id(), end.status, end.elapsed, end.error));
    }

    fn run_ended(&self, end: &Completion<'_>) {
        self.push(format!("run {:?} {:?} {:?}", end.status, end.elapsed, end.error));
    }
}

#[tokio::test(start_paused = true)]
async fn an_observer_hears_of_every_end_even_a_cancellation() {
    let log = Log::default();
    let slow = step_fn_async("slow", |_| async {
        pause(20).await;
        Ok(())
    });
    let builder = builder().step(slow).step(score(1).when(|_| false)).sink(failing_sink).observer(log.clone());
    let pipeline = builder.tags(|(), _| Tags::new().label("k", 1)).build().unwrap();
    pipeline.run(()).await.unwrap_err();
    hang_up_after(5, pipeline.run(())).await;
    assert_eq!(
        log.lines(),
        [
            r#"test starts with k="1""#,
            "slow Done 20ms None",
            "failing_sink Failed 10ms Some(boom 2)",
            "run Failed 30ms Some(boom 2)",
            r#"test starts with k="1""#,
            "slow Cancelled 5ms None",
            "run Cancelled 5ms None",
        ]
    );
}

/// Logs each attempt, and blocks for `delay` at the end of each call.
#[derive(Clone)]
struct AttemptObserver {
    log: Log,
    delay: std::time::Duration,
}

impl Observer for AttemptObserver {
    fn run_started(&self, _: &Output, _: &Tags) -> Option<Arc<dyn RunObserver>> {
        Some(Arc::new(self.clone()))
    }
}

impl RunObserver for AttemptObserver {
    fn attempt_ended(&self, _: &Call<'_>, end: &Completion<'_>) {
        self.log.push(format!("{:?} {:?}", end.status, end.error.and_then(pipeline::Error::fault)));
    }

    fn call_ended(&self, _: &Call<'_>, _: &Completion<'_>) {
        std::thread::sleep(self.delay);
    }

    fn run_ended(&self, _: &Completion<'_>) {}
}

#[tokio::test]
async fn an_attempt_that_panics_is_reported_as_failed() {
    #[step]
    fn sync_panic() {
        panic_quietly("oops")
    }
    #[step]
    async fn async_panic() {
        tokio::task::yield_now().await;
        panic_quietly("oops")
    }
    let retry = || Retry::attempts(2);
    for builder in [builder().step(sync_panic.wrap(retry())), builder().step(async_panic.wrap(retry()))] {
        let log = Log::default();
        let pipeline = builder.observer(AttemptObserver { log: log.clone(), delay: ms(0) }).build().unwrap();
        pipeline.run(()).await.unwrap_err();
        assert_eq!(log.lines(), [r#"Failed Some(Panicked { message: "oops" })"#]);
    }
}

#[tokio::test]
async fn no_step_starts_after_a_deadline_that_passed_in_a_slow_observer() {
    let (builder, log) = logged::<()>();
    let builder = builder.step(score(1)).step(mark).deadline(ms(50));
    let pipeline = builder.observer(AttemptObserver { log: log.clone(), delay: ms(60) }).build().unwrap();
    assert_eq!(pipeline.run(()).await.unwrap_err().fault(), Some(&Fault::DeadlineExceeded));
    assert!(log.lines().is_empty());
}

#[test]
fn a_description_has_the_components_their_wrappers_and_the_data_flow() {
    #[step(name = "raw")]
    fn measure(#[input] _text: &str) -> Score {
        Score(0)
    }
    #[step]
    async fn adjust(#[current(name = "raw")] _raw: &Score) -> Option<Score> {
        None
    }
    #[sink(background)]
    fn publish(#[current] _score: &Score, #[latest] _texts: Option<&Vec<String>>) {}

    let wrapped = adjust.wrap(Timeout::after(ms(5))).wrap(Retry::attempts(2));
    let builder = builder::<String>().step(measure).concurrently(|group| group.step(wrapped));
    let description = builder.sink(publish.with_id("<b>\"]\n")).build().unwrap().describe();

    assert_eq!(description.components[1].wrappers, ["Timeout(5ms)", "Retry(2)"]);
    let into_sink = Vec::from_iter(description.flows.iter().filter(|flow| flow.to == 2).map(|flow| flow.from));
    assert_eq!(into_sink, [Origin::Component(0), Origin::Component(1), Origin::Inherited]);
    assert_eq!(
        description.to_mermaid(),
        r##"flowchart TD
  input(["String"])
  inherited(["earlier runs"])
  c0["measure"]
  subgraph g0 [concurrently]
    c1["adjust<br>Timeout(5ms)<br>Retry(2)"]
  end
  c2[("#60;b#62;#34;#93;#10;<br>background")]
  input -->|"str"| c0
  c0 -->|"raw: Score"| c1
  c0 -->|"Score"| c2
  c1 -->|"Score"| c2
  inherited -.->|"Vec#60;String#62;"| c2
"##
    );
}
