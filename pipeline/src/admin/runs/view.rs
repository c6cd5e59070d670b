//! What the page shows of pipelines.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::record::{Run, millis, word};
use super::recorder::Record;
use super::{STATUSES, Tally, Watched};
use crate::admin::hub::{Hub, State};
use crate::admin::limits::RUNS;
use crate::admin::refusal::{Path, Refusal, Reply};
use crate::core::{listed, lock};
use crate::records::Time;
use crate::{CircuitState, ComponentDescription, Flow, Origin};

pub(in crate::admin) fn routes() -> Router<Arc<Hub>> {
    Router::new()
        .route("/api/pipelines", get(all))
        .route("/api/pipelines/{index}/runs", get(runs))
        .route("/api/pipelines/{index}/runs/{id}", get(run))
}

async fn all(hub: State) -> Reply {
    Ok(Json(json!({ "now": Time::now().millis(), "pipelines": Vec::from_iter(hub.pipelines.iter().map(pipeline)) })))
}

fn pipeline(watched: &Watched) -> Value {
    let (description, (runs, calls)) = (watched.describe(), watched.tallies());
    let flow = |Flow { from, to, parameter }: &Flow| {
        let from = match from {
            Origin::Input => json!("input"),
            Origin::Inherited => json!("inherited"),
            Origin::Component(index) => json!(index),
        };
        json!({ "from": from, "to": to, "type": parameter.ty.to_string() })
    };
    json!({
        "name": description.name,
        "input": description.input.to_string(),
        "running": lock(&watched.recorder.books).started - runs.ended.iter().sum::<u64>(),
        "runs": tally(&runs),
        "components": Vec::from_iter(description.components.iter().zip(&calls).map(component)),
        "flows": Vec::from_iter(description.flows.iter().map(flow)),
    })
}

fn component((component, calls): (&ComponentDescription, &Tally)) -> Value {
    let ComponentDescription { id, signature, wrappers, .. } = component;
    let traits = [
        component.is_background.then(|| "background".into()),
        component.per_object.map(|object| format!("for each {object}")),
        component.group.map(|_| "concurrent".into()),
        component.is_conditional.then(|| "conditional".into()),
        component.is_pinned.then(|| "pinned".into()),
    ];
    let circuit = component.circuit.map(|circuit| match circuit {
        CircuitState::Closed => "closed",
        CircuitState::Open => "open",
        CircuitState::HalfOpen => "half-open",
    });
    json!({
        "id": id,
        "family": signature.family.to_string(),
        "signature": signature.to_string(),
        "location": signature.location.to_string(),
        "makes": listed(signature.products.iter().map(|product| product.ty)),
        "wrappers": wrappers,
        "traits": Vec::from_iter(traits.into_iter().flatten()),
        "circuit": circuit,
        "calls": tally(calls),
    })
}

fn tally(tally: &Tally) -> Value {
    let mut view = json!({
        "total": tally.ended.iter().sum::<u64>(),
        "retries": tally.retries,
        "error_share": tally.error_share(),
        "last_error": tally.last_error,
    });
    STATUSES.into_iter().zip(tally.ended).for_each(|(status, count)| view[word(status)] = count.into());
    tally.percentiles().for_each(|(share, duration)| view[format!("p{:.0}", share * 100.0)] = millis(duration).into());
    view
}

/// The recent ones, the failed and the slowest.
fn kept(hub: &Hub, index: usize) -> Result<[VecDeque<Record>; 3], Refusal> {
    let watched =
        hub.pipelines.get(index).ok_or_else(|| Refusal::not_found(format!("there is no pipeline {index}")))?;
    let books = lock(&watched.recorder.books);
    Ok([books.recent.clone(), books.failed.clone(), books.slowest.iter().map(|(.., run)| run.clone()).collect()])
}

#[derive(serde::Deserialize)]
struct Which {
    index: usize,
    #[serde(default)]
    id: u64,
}

async fn runs(hub: State, Path(Which { index, .. }): Path<Which>) -> Reply {
    let brief = |run: Record| {
        let Run { id, started_at, span, calls, .. } = &*lock(&run);
        let culprit = calls.iter().rfind(|call| call.span.status == "failed");
        let error = span.error.as_ref().or(culprit.and_then(|call| call.span.error.as_ref()));
        let culprit = culprit.map(|call| call.component);
        json!({ "id": id, "started_at": started_at, "ms": span.ms, "status": span.status, "error": error, "culprit": culprit })
    };
    let [recent, failed, slowest] = kept(&hub, index)?.map(|runs| Vec::from_iter(runs.into_iter().map(brief)));
    Ok(Json(json!({ "recent": recent, "failed": failed, "slowest": slowest })))
}

async fn run(hub: State, Path(Which { index, id }): Path<Which>) -> Reply<Run> {
    let found = kept(&hub, index)?.into_iter().flatten().find(|run| lock(run).id == id);
    let gone = || {
        Refusal::not_found(format!(
            "run {id} is not kept; only the last {RUNS} are, as many that failed, and the slowest"
        ))
    };
    Ok(Json(lock(&*found.ok_or_else(gone)?).clone()))
}
