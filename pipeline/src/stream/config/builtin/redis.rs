//! The plugin `redis` in workflow files.

use crate::Error;
use crate::records::Value;
use crate::stream::config::registry::Registry;
use crate::stream::config::settings::Settings;
use crate::stream::connectors::{address, check_readers, from_redis, to_redis};
use crate::stream::model::limits::PARTITIONS;

pub(super) fn add_plugins(registry: Registry) -> Registry {
    registry
        .input("redis", |settings| {
            let (url, stream, partitions) = target(settings)?;
            let mut input = from_redis(url, stream).partitions(partitions);
            if let Some(field) = settings.optional::<String>("partitioned-by")? {
                input = input.partitioned_by(field);
            }
            if settings.optional("skip-missing")? == Some(true) {
                input = input.skip_missing();
            }
            Ok(input)
        })
        .output("redis", |settings| {
            let (url, stream, partitions) = target(settings)?;
            let mut output = to_redis(url, stream).partitions(partitions);
            if settings.optional::<Value>("trim-for")?.is_some() {
                let readers = settings.texts("trim-for").unwrap_or_default();
                check_readers(&readers)?;
                output = output.trim_for(readers);
            }
            Ok(match settings.key("partition-key")? {
                Some(key) => output.partition_key(move |segment: &Value| key(segment)),
                None => output,
            })
        })
}

/// Reads and checks the server's URL, the stream's name and the number of partitions.
fn target(settings: &mut Settings<'_>) -> Result<(String, String, u32), Error> {
    let stream: String = settings.required("stream")?;
    let url: String = settings.required("url")?;
    let url = settings.expand(&url)?;
    let stream = settings.expand(&stream)?;
    address(&url, &stream)?;
    match settings.optional("partitions")?.unwrap_or(1) {
        partitions @ 1..=PARTITIONS => Ok((url, stream, partitions)),
        _ => Err(format!("`partitions` is from 1 to {PARTITIONS}").into()),
    }
}
