//! Jobs continue the trace in which they were saved.

use std::time::Duration;

use opentelemetry::trace::{SpanKind, Status, TraceId, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use pipeline::admin::{Access, Admin};
use pipeline::jobs::{Child, Durable, Job, JobError, Resumable, sleep, wait_for_child};
use pipeline::prelude::*;
use tracing::subscriber::DefaultGuard;
use tracing::{Instrument, info_span};
use tracing_subscriber::layer::SubscriberExt;

use crate::support::*;

on_every_store! {
    each_attempt_is_a_child_of_the_span_that_saved_the_job,
    a_durable_sink_continues_the_trace_of_its_run,
    a_resumed_run_and_its_child_stay_in_one_trace,
}

/// The spans that this thread has ended. Each test runs all of its tasks on its own thread.
struct Spans {
    exporter: InMemorySpanExporter,
    _provider: SdkTracerProvider,
    _subscriber: DefaultGuard,
}

impl Spans {
    fn collect() -> Self {
        let exporter = InMemorySpanExporter::default();
        let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("tests"));
        let subscriber = tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));
        Self { exporter, _provider: provider, _subscriber: subscriber }
    }

    /// Waits until that many spans of this name have ended, and returns them.
    async fn named(&self, name: &str, count: usize) -> Vec<SpanData> {
        let found =
            || Vec::from_iter(self.exporter.get_finished_spans().unwrap().into_iter().filter(|span| span.name == name));
        until(async || found().len() >= count).await;
        found()
    }

    async fn trace_of(&self, name: &str) -> TraceId {
        self.named(name, 1).await[0].span_context.trace_id()
    }
}

fn attribute(span: &SpanData, key: &str) -> String {
    span.attributes.iter().find(|pair| pair.key.as_str() == key).map_or("none".into(), |pair| pair.value.to_string())
}

async fn each_attempt_is_a_child_of_the_span_that_saved_the_job(store: &Store) {
    let (spans, queue) = (Spans::collect(), store.open().await);
    let second_succeeds = async |_: u8, job: Job| if job.attempt() == 1 { Err("busy".into()) } else { Ok(()) };
    let _worker = queue.process_fn("mail", 1, second_succeeds).await.unwrap();
    let job = queue.job("mail", &0).attempts(2).save().instrument(info_span!("request")).await.unwrap();

    let (send, attempts) = (spans.named("send mail", 1).await.remove(0), spans.named("process mail", 2).await);
    assert_eq!(send.parent_span_id, spans.named("request", 1).await[0].span_context.span_id());
    assert_eq!((&send.span_kind, attribute(&send, "messaging.operation.type")), (&SpanKind::Producer, "send".into()));
    assert_eq!(attribute(&send, "messaging.message.id"), job.id().to_string());
    for attempt in &attempts {
        assert_eq!(attempt.span_context.trace_id(), send.span_context.trace_id());
        assert_eq!((attempt.parent_span_id, &attempt.span_kind), (send.span_context.span_id(), &SpanKind::Consumer));
        let keys = ["system", "operation.type", "destination.name", "message.id"];
        let values = keys.map(|key| attribute(attempt, &format!("messaging.{key}")));
        assert_eq!(values, ["pipeline", "process", "mail", &job.id().to_string()]);
    }
    assert_eq!([&attempts[0].status, &attempts[1].status], [&Status::error("busy"), &Status::Unset]);

    // The worker's next job does not inherit that trace.
    queue.job("mail", &0).save().await.unwrap();
    assert_ne!(spans.named("process mail", 3).await[2].span_context.trace_id(), send.span_context.trace_id());
}

async fn a_durable_sink_continues_the_trace_of_its_run(store: &Store) {
    #[sink]
    async fn webhook() {
        async {}.instrument(info_span!("post")).await;
    }
    let (spans, queue) = (Spans::collect(), store.open().await);
    let shop = Pipeline::<()>::builder("shop").sink(webhook.durable(&queue)).build().unwrap();
    async { shop.run(()).await.map(drop) }.instrument(info_span!("request")).await.unwrap();
    for name in ["send shop/webhook", "process shop/webhook", "post"] {
        assert_eq!(spans.trace_of(name).await, spans.trace_of("request").await, "{name}");
    }
}

async fn a_resumed_run_and_its_child_stay_in_one_trace(store: &Store) {
    #[step]
    fn pack(job: &Job) -> Result<Child<u8>, JobError> {
        job.queue().job("pack", &0).into_child()
    }
    let (spans, queue) = (Spans::collect(), store.open().await);
    let order = Pipeline::<u8>::builder("order").step(sleep("nap", Duration::from_secs(3600)));
    let order = order.step(pack).step(wait_for_child::<u8>("packed")).resumable().build().unwrap();
    let _orders = queue.process("order", 1, order).await.unwrap();
    let _packing = queue.process_fn("pack", 1, async |_: u8, _| Ok(1)).await.unwrap();
    let job = queue.job("order", &0).save().instrument(info_span!("request")).await.unwrap();
    until(async || queue.wake(job.id()).await.is_ok()).await;
    job.result::<()>().await.unwrap();

    let trace = spans.trace_of("request").await;
    for span in [spans.named("process order", 3).await, spans.named("process pack", 1).await].concat() {
        assert_eq!((span.span_context.trace_id(), span.status), (trace, Status::Unset), "{}", span.name);
    }
}

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

#[tokio::test]
async fn a_job_from_the_rest_api_continues_the_trace_in_its_headers() {
    let (spans, store) = (Spans::collect(), Store::sqlite());
    let queue = store.open().await;
    let server = Admin::new(Access::unguarded()).queue(&queue).listen("127.0.0.1:0").await.unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let url = format!("{}/job", server.url());
    tokio::spawn(server.run());
    let _worker = queue.process_fn("mail", 1, async |_: u8, _| Ok(())).await.unwrap();
    for parent in [format!("00-{TRACE}-00f067aa0ba902b7-01"), "nonsense".into()] {
        let request = client.put(&url).header("traceparent", parent).header("tracestate", "vendor=7");
        assert_eq!(request.body(r#"{"type": "mail", "data": 0}"#).send().await.unwrap().status(), 201);
    }
    let attempts = spans.named("process mail", 2).await;
    let context = &attempts[0].span_context;
    assert_eq!((context.trace_id().to_string(), context.trace_state().header()), (TRACE.into(), "vendor=7".into()));
    assert_ne!(attempts[1].span_context.trace_id(), context.trace_id());
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_job_from_a_transaction_or_from_sql_continues_its_trace() {
    let (spans, store) = (Spans::collect(), Store::postgres());
    let (queue, postgres) = (store.open().await, store.postgres.as_ref().unwrap());
    let _worker = queue.process_fn("mail", 1, async |_: u8, _| Ok(())).await.unwrap();
    let (mut client, connection) = tokio_postgres::connect(&postgres.url(), tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    queue.job("mail", &0).save_in(&mut client).instrument(info_span!("request")).await.unwrap();
    assert_eq!(spans.trace_of("process mail").await, spans.trace_of("request").await);

    postgres.sql(&format!(
        r#"SELECT pipeline.enqueue('mail', '0', '{{"traceparent": "00-{TRACE}-00f067aa0ba902b7-01"}}')"#
    ));
    assert_eq!(spans.named("process mail", 2).await[1].span_context.trace_id().to_string(), TRACE);
}
