//! What the dashboard knows, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::hub::State;
use super::jobs::promptly;
use super::runs::{STATUSES, Tally, word};
use super::streams::status;
use crate::CircuitState;
use crate::jobs::{self, Queue};
use crate::records::Time;
use crate::stream::{Partition, Summary};

type Labels<'a> = [(&'a str, &'a str)];

/// A metric's lines have to stand together.
#[derive(Default)]
struct Metrics(BTreeMap<String, String>);

impl Metrics {
    fn add(&mut self, kind: &str, [name, suffix]: [&str; 2], labels: &Labels<'_>, value: impl Display) {
        let escaped = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels =
            Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}=\"{}\"", escaped(value)))).join(",");
        let lines = self.0.entry(name.into()).or_insert_with(|| format!("# TYPE pipeline_{name} {kind}\n"));
        let _ = writeln!(lines, "pipeline_{name}{suffix}{{{labels}}} {value}");
    }

    fn gauge(&mut self, name: &str, labels: &Labels<'_>, value: impl Display) {
        self.add("gauge", [name, ""], labels, value);
    }

    fn counter(&mut self, name: &str, labels: &Labels<'_>, value: impl Display) {
        self.add("counter", [&format!("{name}_total"), ""], labels, value);
    }

    fn tally(&mut self, what: &str, labels: &Labels<'_>, tally: &Tally) {
        for (status, count) in STATUSES.into_iter().zip(tally.ended) {
            self.counter(&format!("{what}s"), &[labels, &[("status", word(status))]].concat(), count);
        }
        let name = format!("{what}_seconds");
        for (share, duration) in tally.percentiles() {
            self.add(
                "summary",
                [&name, ""],
                &[labels, &[("quantile", &share.to_string())]].concat(),
                duration.as_secs_f64(),
            );
        }
        self.add("summary", [&name, "_sum"], labels, tally.time.as_secs_f64());
        self.add("summary", [&name, "_count"], labels, tally.ended.iter().sum::<u64>());
    }

    /// An outage is a metric too, and must not hide the others.
    async fn jobs(&mut self, queue: &Queue) {
        let types = promptly(queue.types()).await;
        self.gauge("job_store_up", &[], u8::from(types.is_ok()));
        for job_type in types.iter().flatten() {
            let of_type = ("type", job_type.name.as_str());
            for state in jobs::State::ALL {
                self.gauge("jobs", &[of_type, ("state", state.as_str())], job_type.counts.of(state));
            }
            self.gauge("job_type_paused", &[of_type], u8::from(job_type.is_paused));
        }
    }

    fn stream(&mut self, name: &str, summary: &Summary) {
        let workflow = ("workflow", name);
        self.gauge("stream_running", &[workflow], u8::from(status(summary) == "running"));
        if let Some(saved) = summary.checkpoint {
            self.gauge("stream_checkpoint_age_seconds", &[workflow], (Time::now() - saved).as_secs_f64());
        }
        for Partition { number, owner, lag, .. } in &summary.partitions {
            let partition = ("partition", &*number.to_string());
            let owner_label = ("owner", owner.as_deref().unwrap_or_default());
            self.gauge("stream_partition_owned", &[workflow, partition, owner_label], u8::from(owner.is_some()));
            lag.iter().for_each(|lag| self.gauge("stream_partition_lag", &[workflow, partition], lag));
        }
        for (task, counts) in &summary.tasks {
            let labels = [workflow, ("task", task)];
            for (name, count) in counts.named() {
                match name {
                    "queued" | "unmatched" | "ids" | "groups" => self.gauge(&format!("stream_{name}"), &labels, count),
                    _ => self.counter(&format!("stream_{name}"), &labels, count),
                }
            }
            counts.watermark.into_iter().for_each(|watermark| self.gauge("stream_watermark", &labels, watermark));
        }
    }
}

pub(super) async fn metrics(hub: State) -> impl IntoResponse {
    let _turn = hub.scrapes.acquire().await;
    let mut metrics = Metrics::default();
    for watched in &hub.pipelines {
        let (description, (runs, calls)) = (watched.describe(), watched.tallies());
        let pipeline = ("pipeline", description.name.as_str());
        metrics.tally("run", &[pipeline], &runs);
        for (component, calls) in description.components.iter().zip(&calls) {
            let labels = [pipeline, ("component", &component.id)];
            metrics.tally("call", &labels, calls);
            if let Some(circuit) = component.circuit {
                metrics.gauge("circuit_open", &labels, u8::from(circuit != CircuitState::Closed));
            }
        }
    }
    hub.workflows.iter().for_each(|(name, monitor)| metrics.stream(name, &monitor.summary()));
    if let Some(queue) = &hub.queue {
        metrics.jobs(queue).await;
        for (outcome, count) in ["complete", "failed"].into_iter().zip(hub.throughput.totals()) {
            metrics.counter("job_attempts", &[("outcome", outcome)], count);
        }
    }
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], String::from_iter(metrics.0.into_values()))
}
