//! `pipeline jobs signal`: sends a signal to the job that has an id or an idempotency key.

use clap::Args;
use serde_json::value::RawValue;

use crate::Error;
use crate::jobs::Queue;

pub(super) const EXAMPLES: &str = "\
Without JSON, the signal's value is null. A repeated signal changes nothing.

Examples:
  pipeline jobs signal 7 paid '{\"cents\": 1200}'
  pipeline jobs signal --type order --key order-42 approved";

#[derive(Args)]
#[command(override_usage = "pipeline jobs signal <ID> <NAME> [JSON]\n       \
    pipeline jobs signal --type <TYPE> --key <KEY> <NAME> [JSON]")]
pub(super) struct SignalArgs {
    /// The job's id unless --key is given, then the signal's name, and then its value
    #[arg(value_name = "ARGUMENTS", required = true, num_args = 1..=3, allow_negative_numbers = true)]
    arguments: Vec<String>,
    /// The type of the job with that --key
    #[arg(long = "type", value_name = "TYPE", requires = "key")]
    job_type: Option<String>,
    /// The idempotency key that the job was saved with
    #[arg(long, requires = "job_type")]
    key: Option<String>,
}

pub(super) async fn run(queue: &Queue, SignalArgs { arguments, job_type, key }: SignalArgs) -> Result<(), Error> {
    let (id, signal) = match (job_type.zip(key), &arguments[..]) {
        (Some((job_type, key)), signal) => (queue.require_key(&job_type, &key).await?, signal),
        (None, [id, signal @ ..]) => match id.parse() {
            Ok(id) => (id, signal),
            Err(_) => return Err(format!("`{id}` is no job's id; give an id first, or --type and --key").into()),
        },
        (None, []) => unreachable!("an argument is required"),
    };
    let (name, json) = match signal {
        [name] => (name, "null"),
        [name, json] => (name, json.as_str()),
        _ => return Err("give the signal's name, and at most one value".into()),
    };
    let value: &RawValue = serde_json::from_str(json)
        .map_err(|error| format!("the signal's value is not JSON: {error}; text needs double quotes around it"))?;
    Ok(queue.signal(id, name, value).await?)
}
