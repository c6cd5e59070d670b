//! The plugin `kafka` in workflow files.

use crate::Error;
use crate::records::Value;
use crate::stream::config::registry::Registry;
use crate::stream::config::settings::Settings;
use crate::stream::connectors::{FIXED_SETTINGS, Topic, from_kafka, redact_error, to_kafka};

pub(super) fn add_plugins(registry: Registry) -> Registry {
    registry
        .input("kafka", |settings| {
            let mut input = from_kafka("", "");
            input.topic = topic(settings)?;
            if let Some((key, _)) = FIXED_SETTINGS.iter().find(|(key, _)| input.topic.settings.contains_key(*key)) {
                return Err(format!("`{key}` cannot be set, because offsets are kept in the checkpoint").into());
            }
            for field in settings.texts("partitioned-by")? {
                input = input.partitioned_by(field);
            }
            if let Some(field) = settings.optional::<String>("key-field")? {
                input = input.key_field(field);
            }
            if let Some(field) = settings.optional::<String>("headers-field")? {
                input = input.headers_field(field);
            }
            if settings.optional("reject-tombstones")? == Some(true) {
                input = input.reject_tombstones();
            }
            if settings.optional("skip-missing")? == Some(true) {
                input = input.skip_missing();
            }
            Ok(input)
        })
        .output("kafka", |settings| {
            let mut output = to_kafka("", "");
            output.topic = topic(settings)?;
            if let Some(key) = settings.key("partition-key")? {
                output = output.partition_key(move |segment: &Value| key(segment));
            }
            if let Some(field) = settings.optional::<String>("headers-field")? {
                output = output.headers(move |segment: &Value| segment.at(&field).clone());
            }
            Ok(output)
        })
}

/// Reads the brokers, the topic and librdkafka's settings, and has librdkafka check them.
fn topic(settings: &mut Settings<'_>) -> Result<Topic, Error> {
    let brokers = settings.texts("brokers")?.join(",");
    if brokers.is_empty() {
        return Err("`brokers` is missing".into());
    }
    let name: String = settings.required("topic")?;
    let mut topic = Topic::new(settings.expand(&brokers)?, settings.expand(&name)?);
    let mut pending = vec![(String::new(), settings.optional::<Value>("settings")?.unwrap_or_default())];
    // TOML turns a name with dots into nested tables, so the names are joined again. Each gains a leading dot.
    while let Some((name, value)) = pending.pop() {
        match value {
            Value::Null => {}
            Value::Object(table) => {
                pending.extend(table.into_iter().map(|(key, value)| (format!("{name}.{key}"), value)))
            }
            _ if name.is_empty() => return Err("`settings` is a table of librdkafka's settings".into()),
            value => {
                topic.settings.insert(name[1..].into(), settings.expand(&value.text())?);
            }
        }
    }
    topic.config(&[]).create_native_config().map_err(redact_error)?;
    Ok(topic)
}
