//! `PUT /job`.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::admin::hub::State;
use crate::admin::refusal::Refusal;
use crate::admin::transfer::Upload;
use crate::core::misspelt;
use crate::jobs::{JobError, Priority};

const OWN: [&str; 8] = ["type", "data", "priority", "delay", "max_attempts", "backoff", "ttl", "removeOnComplete"];

struct Fields<'a>(BTreeMap<String, &'a RawValue>);

pub(super) async fn create(hub: State, upload: Upload) -> Result<(StatusCode, Json<Value>), Refusal> {
    let _turn = hub.turn().await;
    let body = &upload.bytes;
    let fields = Fields::parse(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))?;
    let job_type: String = fields.get("type")?.ok_or_else(|| Refusal::bad("`type` is missing"))?;
    let data = fields.0.get("data").ok_or_else(|| Refusal::bad("`data` is missing"))?;
    let millis = |key| fields.get(key).map(|millis| Duration::from_millis(millis.unwrap_or(0)));
    let named =
        fields.get("priority")?.map(|given: Value| priority(&given.as_str().map_or(given.to_string(), String::from)));
    let job = hub.queue()?.job(job_type, data).priority(named.transpose()?.unwrap_or_default());
    let job = job.delay(millis("delay")?).ttl(millis("ttl")?).attempts(fields.get("max_attempts")?.unwrap_or(1));
    let job = match fields.get("backoff")? {
        Some(backoff) => job.backoff(backoff),
        None => job,
    };
    let job = if fields.get("removeOnComplete")? == Some(true) { job.remove_on_complete() } else { job };
    Ok((StatusCode::CREATED, Json(json!({ "message": "job created", "id": job.save().await?.id() }))))
}

impl<'a> Fields<'a> {
    /// Other fields are ignored, as those are that the server owns, unless they look like a slip.
    fn parse(body: &'a [u8]) -> Result<Self, Refusal> {
        let fields: BTreeMap<String, _> = serde_json::from_slice(body)
            .map_err(|error| Refusal::bad(format!("the body is no JSON object: {error}")))?;
        for key in fields.keys().filter(|key| !OWN.contains(&key.as_str()) && key.len() > 3 && *key != "state") {
            if let Some(meant) = misspelt(key, OWN).filter(|meant| !fields.contains_key(*meant)) {
                return Err(Refusal::bad(format!("a job has no `{key}`; did you mean `{meant}`?")));
            }
        }
        if fields.contains_key("options") {
            return Err(Refusal::bad("a job has no `options`; its settings stand beside `type` and `data`"));
        }
        Ok(Self(fields))
    }

    fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Refusal> {
        let value = self.0.get(key).map_or(Ok(Value::Null), |raw| serde_json::from_str(raw.get()));
        value.and_then(serde_json::from_value).map_err(|error| Refusal::bad(format!("`{key}`: {error}")))
    }
}

/// By its name or its number.
pub(super) fn priority(text: &str) -> Result<Priority, JobError> {
    text.parse::<i8>().map_or_else(|_| text.parse(), Priority::try_from)
}
