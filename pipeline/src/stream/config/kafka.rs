//! The plugin `kafka` in workflow files.

use super::plugins::Settings;
use super::registry::Registry;
use crate::Error;
use crate::records::Value;
use crate::stream::connectors::{FIXED, KafkaInput, Topic, from_kafka, plain, to_kafka};

pub(super) fn add_plugins(registry: Registry) -> Registry {
    registry
        .input("kafka", |settings| {
            let mut input = from_kafka("", "");
            input.topic = topic(settings)?;
            if let Some((key, _)) = FIXED.iter().find(|(key, _)| input.topic.settings.contains_key(*key)) {
                return Err(format!("`{key}` cannot be set, because offsets are kept in the checkpoint").into());
            }
            let input = settings.texts("partitioned-by")?.into_iter().fold(input, KafkaInput::partitioned_by);
            let input = settings.optional::<String>("key-field")?.into_iter().fold(input, KafkaInput::key_field);
            let input =
                settings.optional::<String>("headers-field")?.into_iter().fold(input, KafkaInput::headers_field);
            let input =
                if settings.optional("reject-tombstones")? == Some(true) { input.reject_tombstones() } else { input };
            Ok(if settings.optional("skip-missing")? == Some(true) { input.skip_missing() } else { input })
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

fn topic(settings: &mut Settings<'_>) -> Result<Topic, Error> {
    let brokers = settings.texts("brokers")?.join(",");
    if brokers.is_empty() {
        return Err("`brokers` is missing".into());
    }
    let name: String = settings.required("topic")?;
    let mut topic = Topic::new(settings.expand(&brokers)?, settings.expand(&name)?);
    let mut open = vec![(String::new(), settings.optional::<Value>("settings")?.unwrap_or_default())];
    // TOML makes tables of a name with dots.
    while let Some((name, value)) = open.pop() {
        match value {
            Value::Null => {}
            Value::Object(table) => open.extend(table.into_iter().map(|(key, value)| (format!("{name}.{key}"), value))),
            _ if name.is_empty() => return Err("`settings` is a table of librdkafka's settings".into()),
            value => drop(topic.settings.insert(name[1..].into(), settings.expand(&value.text())?)),
        }
    }
    topic.config(&[]).create_native_config().map_err(plain)?;
    Ok(topic)
}
