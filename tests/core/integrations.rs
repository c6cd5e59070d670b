//! The optional features.

use std::collections::HashSet;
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
        ("pipeline_run_error_total", "", "1"),
        ("pipeline_run_duration_seconds_sum", "", "0.01"),
        ("pipeline_initializer_run_success_total", "load", "2"),
        ("pipeline_step_run_success_total", "fail", "2"),
        ("pipeline_step_run_failure_total", "fail", "0"),
        ("pipeline_step_run_error_total", "fail", "2"),
        ("pipeline_step_run_duration_seconds_count", "fail", "2"),
        ("pipeline_step_result_total", "many", "6"),
        ("pipeline_sink_run_total", "failing_sink", "1"),
        ("pipeline_sink_run_failure_total", "failing_sink", "1"),
    ] {
        let component = if component.is_empty() { String::new() } else { format!(r#",component="{component}""#) };
        let line = format!(r#"{name}{{pipeline="test",tag_pipeline="mine",region="eu"{component}}} {value}"#);
        assert!(text.lines().any(|scraped| scraped == line), "no `{line}` in:\n{text}");
    }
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
