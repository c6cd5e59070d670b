//! The JSON form of a [`Backoff`], which stored jobs and the REST API share.

use std::borrow::Cow;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::json::is_default;
use crate::Backoff;
use crate::core::{Growth, millis};

/// The fields of the JSON object. Durations are milliseconds.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `type` and `delay`")]
struct BackoffJson {
    #[serde(rename = "type")]
    growth: Option<Cow<'static, str>>,
    #[serde(skip_serializing_if = "is_default")]
    delay: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    cap: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    jitter: bool,
}

/// Writes an object such as `{"type": "exponential", "delay": 1000, "cap": 60000, "jitter": true}`, with durations in
/// milliseconds.
impl Serialize for Backoff {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = BackoffJson {
            growth: Some(self.growth.name().into()),
            delay: self.delay.map(millis),
            cap: self.cap.map(millis),
            jitter: self.jitter,
        };
        json.serialize(serializer)
    }
}

/// Reads the object that `Serialize` writes. Each field is optional, and the default type is `fixed`.
impl<'de> Deserialize<'de> for Backoff {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = BackoffJson::deserialize(deserializer)?;
        let growth = match json.growth {
            None => Growth::Fixed,
            Some(name) => Growth::from_name(&name)
                .ok_or_else(|| D::Error::custom(format!("a backoff is `fixed` or `exponential`, not {name:?}")))?,
        };
        let delay = json.delay.map(Duration::from_millis);
        let cap = json.cap.map(Duration::from_millis);
        Ok(Self { growth, delay, cap, jitter: json.jitter })
    }
}
