//! The plugin `redis` in workflow files.

use super::plugins::Settings;
use super::registry::Registry;
use crate::Error;
use crate::records::Value;
use crate::stream::connectors::{RedisInput, address, from_redis, to_redis};
use crate::stream::model::limits::PARTITIONS;

pub(super) fn add_plugins(registry: Registry) -> Registry {
    registry
        .input("redis", |settings| {
            let (url, stream, partitions) = target(settings)?;
            let key: Option<String> = settings.optional("partitioned-by")?;
            let input =
                key.into_iter().fold(from_redis(url, stream).partitions(partitions), RedisInput::partitioned_by);
            Ok(if settings.optional("skip-missing")? == Some(true) { input.skip_missing() } else { input })
        })
        .output("redis", |settings| {
            let (url, stream, partitions) = target(settings)?;
            let output = to_redis(url, stream).partitions(partitions);
            Ok(match settings.key("partition-key")? {
                Some(key) => output.partition_key(move |segment: &Value| key(segment)),
                None => output,
            })
        })
}

fn target(settings: &mut Settings<'_>) -> Result<(String, String, u32), Error> {
    let (stream, url): (String, String) = (settings.required("stream")?, settings.required("url")?);
    let (url, stream) = (settings.expand(&url)?, settings.expand(&stream)?);
    address(&url, &stream)?;
    match settings.optional("partitions")?.unwrap_or(1) {
        partitions @ 1..=PARTITIONS => Ok((url, stream, partitions)),
        _ => Err(format!("`partitions` is from 1 to {PARTITIONS}").into()),
    }
}
