//! The API's description. Vert.x Kue's lists share routes, so it cannot be derived from them.

use serde_json::{Map, Value, json};

/// The method and the path with its query, what it does, its answer's schema, and the errors that not all routes have.
const ROUTES: &[(&str, &str, &str, &[u16])] = &[
    ("get /stats", "How many jobs are in each state", "Stats", &[]),
    ("put /job", "Saves a job", "Message", &[408, 413]),
    ("get /job/types", "The types that have jobs or are paused", "Strings", &[]),
    (
        "get /job/search/{text}",
        "The ids of the newest 1,000 jobs whose type, data or error has all the words",
        "Strings",
        &[429],
    ),
    ("get /job/{id}", "A job", "Job", &[]),
    ("delete /job/{id}", "Removes a job", "Message", &[]),
    ("get /job/{id}/log", "A job's log, oldest first", "Strings", &[]),
    ("put /job/{id}/state/{state}", "Moves a job to any state but active", "Message", &[409]),
    ("put /job/{id}/priority/{priority}", "Changes a job's priority", "Message", &[]),
    ("post /inactive/{id}", "Queues a job again, with all its attempts", "Message", &[409]),
    ("get /jobs/{from}/to/{to}", "Jobs by their positions, ranked by id", "Jobs", &[]),
    ("get /jobs/{from}/to/{to}/{order}", "Jobs by their positions", "Jobs", &[]),
    ("get /jobs/{state}/{from}/to/{to}", "Jobs in a state, ranked by id", "Jobs", &[]),
    ("get /jobs/{state}/{from}/to/{to}/{order}", "Jobs in a state", "Jobs", &[]),
    ("get /jobs/{type}/{state}/{from}/to/{to}", "Jobs of a type in a state, ranked by id", "Jobs", &[]),
    ("get /jobs/{type}/{state}/{from}/to/{to}/{order}", "Jobs of a type in a state", "Jobs", &[]),
    ("get /jobs/{type}/{state}/stats", "How many jobs of a type are in a state", "Count", &[]),
    ("post /api/jobs/{id}/cancel", "Fails a job that has not ended", "Message", &[409]),
    ("post /api/retry-failed?type", "Queues all failed jobs again, or those of a type", "Message", &[]),
    ("post /api/pause?type!", "Keeps workers from taking jobs of a type", "Message", &[]),
    ("post /api/resume?type!", "Undoes a pause", "Message", &[]),
    ("get /events?id&type", "The events of jobs from now on, or after the Last-Event-ID", "text/event-stream", &[429]),
    ("post /api/query", "The answers of a query over run, call and job events", "text/event-stream", &[408, 413, 429]),
    ("get /metrics", "Prometheus metrics", "text/plain", &[]),
    ("get /health", "Whether the store answers, and no workflow has failed", "View", &[]),
    ("get /api/about", "For the page: what this dashboard can do", "View", &[]),
    ("get /api/queue", "For the page: counts by type, and throughput", "View", &[]),
    ("get /api/jobs?type&state&search&before", "For the page: some jobs, newest first", "View", &[429]),
    ("get /api/jobs/{id}", "For the page: a job and its log", "View", &[]),
    ("get /api/pipelines", "For the page: each pipeline's graph and counts", "View", &[]),
    ("get /api/pipelines/{index}/runs", "For the page: recent and failed runs", "View", &[]),
    ("get /api/pipelines/{index}/runs/{id}", "For the page: a run's timeline", "View", &[]),
    ("get /api/streams", "For the page: each workflow's graph and counts", "View", &[]),
];

const STATES: [&str; 5] = ["inactive", "delayed", "active", "complete", "failed"];
const PRIORITIES: [&str; 5] = ["critical", "high", "medium", "normal", "low"];

pub(super) fn description() -> Value {
    let mut paths = json!({});
    for &(route, summary, answer, errors) in ROUTES {
        let (method, target) = route.split_once(' ').unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let in_path = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let in_query =
            query.split_terminator('&').map(|name| parameter(name.trim_end_matches('!'), "query", name.ends_with('!')));
        let parameters = Vec::from_iter(in_path.map(|name| parameter(name, "path", true)).chain(in_query));
        let mut responses = Value::from_iter(
            [400, 401, 403, 404, 503].iter().chain(errors).map(|status| (status.to_string(), refusal(*status))),
        );
        responses[if route == "put /job" { "201" } else { "200" }] =
            json!({ "description": summary, "content": content(answer) });
        paths[path][method] = json!({ "summary": summary, "parameters": parameters, "responses": responses });
    }
    paths["/job"]["put"]["requestBody"] = json!({ "required": true, "content": content("NewJob") });
    paths["/api/query"]["post"]["requestBody"] = json!({ "required": true, "content": content("text/plain") });
    paths["/job/{id}"]["delete"]["responses"]["204"] = json!({ "description": "There is no such job" });
    if let Some(parameters) = paths["/events"]["get"]["parameters"].as_array_mut() {
        parameters.push(parameter("Last-Event-ID", "header", false));
    }
    paths["/health"]["get"]["security"] = json!([]);
    json!({
        "openapi": "3.1.0",
        "info": { "title": "pipeline", "version": env!("CARGO_PKG_VERSION") },
        "servers": [{ "url": "." }],
        "security": [{ "token": [] }, {}],
        "paths": paths,
        "components": { "schemas": schemas(), "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } } },
    })
}

fn parameter(name: &str, place: &str, is_required: bool) -> Value {
    let schema = match name {
        "id" | "index" | "before" => json!({ "type": "integer", "format": "int64", "minimum": 0 }),
        "from" | "to" => {
            json!({ "type": "integer", "format": "int64", "description": "From 0, inclusive. -1 is the last" })
        }
        "state" => json!({ "enum": STATES }),
        "priority" => json!({ "enum": PRIORITIES }),
        "order" => json!({ "enum": ["asc", "desc"] }),
        _ => json!({ "type": "string", "minLength": 1 }),
    };
    json!({ "name": name, "in": place, "required": is_required, "schema": schema })
}

fn refusal(status: u16) -> Value {
    let reason = axum::http::StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
    json!({ "description": reason, "content": content("Error") })
}

fn content(schema: &str) -> Value {
    if schema.contains('/') {
        json!({ schema: { "schema": { "type": "string" } } })
    } else {
        json!({ "application/json": { "schema": { "$ref": format!("#/components/schemas/{schema}") } } })
    }
}

/// Each schema with the names of its fields. One that ends in `?` may be left out.
fn object(fields: &[(&Value, &str)]) -> Value {
    let fields = || fields.iter().flat_map(|&(schema, names)| names.split(' ').map(move |name| (name, schema)));
    json!({
        "type": "object",
        "properties": Map::from_iter(fields().map(|(name, schema)| (name.trim_end_matches('?').into(), schema.clone()))),
        "required": Vec::from_iter(fields().map(|(name, _)| name).filter(|name| !name.ends_with('?'))),
    })
}

fn schemas() -> Value {
    let (any, text, flag) = (&json!({}), &json!({ "type": "string" }), &json!({ "type": "boolean" }));
    let count = &json!({ "type": "integer", "format": "int64", "minimum": 0 });
    let millis = &json!({ "type": "integer", "format": "int64", "minimum": 0, "description": "Milliseconds" });
    let [state, priority] = &[STATES, PRIORITIES].map(|names| json!({ "enum": names.map(str::to_uppercase) }));
    let backoff =
        &object(&[(&json!({ "enum": ["fixed", "exponential"] }), "type?"), (millis, "delay? cap?"), (flag, "jitter?")]);
    json!({
        "Error": object(&[(text, "error")]),
        "Message": object(&[(text, "message"), (count, "id? count?")]),
        "Count": object(&[(count, "count")]),
        "Stats": object(&[(millis, "workTime"), (count, "inactiveCount completeCount activeCount failedCount delayedCount")]),
        "Strings": { "type": "array", "items": text },
        "Jobs": { "type": "array", "items": { "$ref": "#/components/schemas/Job" } },
        "View": { "type": "object", "description": "Its fields may change with any release" },
        "Job": object(&[
            (count, "id attempts max_attempts lost_leases progress"),
            (text, "zid address_id type error?"),
            (any, "data result?"),
            (state, "state"),
            (priority, "priority"),
            (millis, "delay ttl duration created_at promote_at started_at updated_at failed_at"),
            (flag, "removeOnComplete"),
            (backoff, "backoff?"),
        ]),
        "NewJob": object(&[
            (&json!({ "type": "string", "minLength": 1 }), "type"),
            (any, "data"),
            (priority, "priority?"),
            (millis, "delay? ttl?"),
            (&json!({ "type": "integer", "format": "int32", "minimum": 1 }), "max_attempts?"),
            (flag, "removeOnComplete?"),
            (backoff, "backoff?"),
        ]),
    })
}
