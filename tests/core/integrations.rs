//! The optional features.

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, SystemTime};

use metrics_exporter_prometheus::PrometheusBuilder;
use pipeline::prelude::*;
use tower::ServiceExt;

use crate::support::*;

/// What Prometheus would scrape after the work.
async fn scraped(work: impl Future) -> String {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _guard = metrics::set_default_local_recorder(&recorder);
    work.await;
    recorder.handle().render()
}

#[tokio::test(start_paused = true)]
async fn runs_initializers_steps_and_sinks_report_metrics() {
    #[initializer]
    fn load() -> u8 {
        0
    }
    let pipeline = builder::<bool>()
        .initializer(load)
        .step(fail.on_error(|_| Ok(Score(0))))
        .step(step_fn("many", |_| Ok(Many(vec![1, 2, 3]))).flatten())
        .sink(failing_sink.when(|context| context.contains("fail")))
        .tags(|_, _| Tags::new().label("region", "eu").label("pipeline", "mine").field("user", 7))
        .build()
        .unwrap();
    let text = scraped(async {
        pipeline.run(true).await.unwrap();
        pipeline.run_with(true, Context::new().with("fail", ())).await.unwrap_err();
    })
    .await;

    for (name, component, value) in [
        ("pipeline_run_total", "", "2"),
        ("pipeline_run_success_total", "", "1"),
        ("pipeline_run_failure_total", "", "1"),
        ("pipeline_run_duration_seconds_sum", "", "0.01"),
        ("pipeline_initializer_run_success_total", "load", "2"),
        ("pipeline_step_run_success_total", "fail", "2"),
        ("pipeline_step_run_failure_total", "fail", "0"),
        ("pipeline_step_run_duration_seconds_count", "fail", "2"),
        ("pipeline_sink_run_total", "failing_sink", "1"),
        ("pipeline_sink_run_failure_total", "failing_sink", "1"),
    ] {
        let component = if component.is_empty() { String::new() } else { format!(r#",component="{component}""#) };
        let line = format!(r#"{name}{{pipeline="test",tag_pipeline="mine",region="eu"{component}}} {value}"#);
        assert!(text.lines().any(|scraped| scraped == line), "no `{line}` in:\n{text}");
    }
}

/// Returns the lines of the metrics whose names end in `suffix`, sorted.
fn series<'a>(text: &'a str, suffix: &str) -> Vec<&'a str> {
    let is_wanted = |line: &&str| line.split_once('{').is_some_and(|(name, _)| name.ends_with(suffix));
    let mut lines: Vec<_> = text.lines().filter(is_wanted).collect();
    lines.sort_unstable();
    lines
}

#[tokio::test]
async fn errors_are_counted_by_their_type_or_fault() {
    let check = step_fn("check", |call| -> Result<Score, pipeline::Error> {
        match call.input::<u32>()? {
            0 => Err(Boom(1).into()),
            1 => Err(pipeline::Error::permanent(Boom(2))),
            2 => Err(std::io::Error::other("full").into()),
            3 => panic_quietly("broken"),
            number => Err(format!("there is no user {number}").into()),
        }
    });
    let pipeline = builder::<u32>().step(check).build().unwrap();
    let text = scraped(async {
        for input in 0..10 {
            pipeline.run(input).await.unwrap_err();
        }
    })
    .await;
    let io_error = std::any::type_name::<std::io::Error>();
    let mut expected = Vec::new();
    for (error, count) in [("Boom", 2), ("Panicked", 1), ("other", 6), (io_error, 1)] {
        expected.push(format!(r#"pipeline_run_error_total{{pipeline="test",error="{error}"}} {count}"#));
        expected.push(format!(
            r#"pipeline_step_run_error_total{{pipeline="test",component="check",error="{error}"}} {count}"#
        ));
    }
    expected.sort();
    assert_eq!(series(&text, "_error_total"), expected);
}

#[tokio::test]
async fn results_are_counted_by_their_name_or_type() {
    #[step]
    fn pair() -> Spread<(Score, String)> {
        Spread((Score(1), String::new()))
    }
    let inner = Pipeline::<()>::builder("inner").step(score(2)).step(score(3).named("best")).step(score(4));
    let pipeline = builder::<()>()
        .step(pair)
        .step(score(5).named("bonus"))
        .step(step_fn("many", |_| Ok(Many(vec![1_u8, 2, 3]))).flatten())
        .step(inner.build().unwrap())
        .build()
        .unwrap();
    let text = scraped(pipeline.run(())).await;
    let mut lines = series(&text, "pipeline_step_result_total");
    lines.retain(|line| line.contains(r#"pipeline="test""#));
    let expected = [
        ("inner", "Score", 2),
        ("inner", "best", 1),
        ("many", "u8", 3),
        ("pair", "Score", 1),
        ("pair", "String", 1),
        ("score5", "bonus", 1),
    ];
    let line = |(id, result, count)| {
        format!(r#"pipeline_step_result_total{{pipeline="test",component="{id}",result="{result}"}} {count}"#)
    };
    assert_eq!(lines, expected.map(line));
}

#[tokio::test]
async fn tags_do_not_collide_with_the_labels_of_errors_and_results() {
    let pipeline = builder::<()>()
        .step(fail.on_error(|_| Ok(Score(0))))
        .tags(|_, _| Tags::new().label("error", "a").label("result", "b").label("tag_result", "c"))
        .build()
        .unwrap();
    let text = scraped(pipeline.run(())).await;
    let labels = r#"pipeline="test",tag_error="a",tag_tag_result="b",tag_result="c",component="fail""#;
    assert_eq!(series(&text, "_result_total"), [format!(r#"pipeline_step_result_total{{{labels},result="Score"}} 1"#)]);
    assert_eq!(
        series(&text, "step_run_error_total"),
        [
            format!(r#"pipeline_step_run_error_total{{{labels},error="Boom"}} 1"#),
            format!(r#"pipeline_step_run_error_total{{{labels},error="other"}} 0"#),
        ]
    );
}

#[tokio::test]
async fn runs_are_unobserved_until_there_is_a_recorder() {
    // Only an observed run resolves its tags.
    let log = Log::default();
    let resolved = log.clone();
    let resolve = move |input: &u32, _: &Context| {
        resolved.push(input);
        Tags::new()
    };
    let pipeline = builder::<u32>().tags(resolve).build().unwrap();
    pipeline.run(1).await.unwrap();
    let text = scraped(pipeline.run(2)).await;
    assert_eq!(log.lines(), ["2"]);
    assert_eq!(series(&text, "pipeline_run_total"), [r#"pipeline_run_total{pipeline="test"} 1"#]);
}

#[test]
fn a_recorder_without_fields_is_not_taken_for_a_missing_one() {
    use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};

    thread_local!(static REGISTERED: Log = Log::default());
    struct Stateless;

    impl Recorder for Stateless {
        fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

        fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
            REGISTERED.with(|log| log.push(key.name()));
            Counter::noop()
        }

        fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
            Gauge::noop()
        }

        fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
            Histogram::noop()
        }
    }

    let pipeline = builder::<()>().build().unwrap();
    metrics::with_local_recorder(&Stateless, || pipeline.run_blocking(()).unwrap());
    assert!(REGISTERED.with(Log::lines).contains(&"pipeline_run_total".to_owned()));
}

#[test]
fn threads_share_their_counters_and_the_limit_on_label_sets() {
    let pipeline = builder::<u32>().tags(|user, _| Tags::new().label("user", user)).build().unwrap();
    let recorder = PrometheusBuilder::new().build_recorder();
    for users in [0..600, 500..1100] {
        let runs = || users.for_each(|user| drop(pipeline.run_blocking(user).unwrap()));
        thread::scope(|scope| drop(scope.spawn(|| metrics::with_local_recorder(&recorder, runs))));
    }
    let text = recorder.handle().render();
    let lines = series(&text, "pipeline_run_total");
    assert_eq!(lines.len(), 1001);
    assert!(lines.contains(&r#"pipeline_run_total{pipeline="test",user="550"} 2"#));
    assert!(lines.contains(&r#"pipeline_run_total{pipeline="test",overflow="true"} 100"#));
}

#[tokio::test]
async fn label_sets_past_the_limit_are_counted_together() {
    let pipeline = builder::<u32>().tags(|user, _| Tags::new().label("user", user)).build().unwrap();
    let text = scraped(async {
        for user in (0..1200).chain([0]) {
            pipeline.run(user).await.unwrap();
        }
    })
    .await;
    assert_eq!(text.lines().filter(|line| line.starts_with("pipeline_run_total")).count(), 1001);
    assert!(text.contains(r#"pipeline_run_total{pipeline="test",overflow="true"} 200"#));
    assert!(text.contains(r#"pipeline_run_total{pipeline="test",user="0"} 2"#));
}

#[tokio::test]
async fn a_pipeline_is_a_tower_service() {
    let pipeline = builder::<u32>().step(step_fn("echo", |call| Ok(Score(*call.input()?)))).build().unwrap();
    let service = pipeline.clone().map_request(|n: u32| n + 1).map_response(|output| scores(&output));
    assert_eq!(service.clone().oneshot(1).await.unwrap(), [2]);
    pipeline.close().await.unwrap();
    assert_eq!(service.oneshot(1).await.unwrap_err().fault(), Some(&Fault::Closed));
}

#[test]
fn every_kind_of_uid_is_unique_and_sorts_by_its_time() {
    let at = |seconds: u64| SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000 + seconds);
    for (uids, length) in [
        (UidGenerator::uuid_v7(), 36),
        (UidGenerator::ulid(), 26),
        (UidGenerator::ksuid(), 27),
        (UidGenerator::tsid(), 13),
    ] {
        assert_eq!(uids.generate().len(), length);
        assert_eq!(HashSet::<_>::from_iter((0..1000).map(|_| uids.generate_at(at(0)))).len(), 1000);
        let backwards = Vec::from_iter((0..50).rev().map(|second| uids.generate_at(at(second))));
        assert!(backwards.iter().rev().is_sorted(), "{backwards:?}");
    }
}
