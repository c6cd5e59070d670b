//! `pipeline jobs add`: saves one job from the command line, or one for each line of stdin.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::thread;
use std::time::Duration;

use clap::builder::PossibleValue;
use clap::{Args, ValueEnum};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use crate::Error;
use crate::core::Growth;
use crate::jobs::{Backoff, Job, JobError, NewJob, Priority, Queue, limits};
use crate::records::parse_duration;

pub(super) const EXAMPLES: &str = "\
Examples:
  pipeline jobs add email '{\"to\": \"a@example.com\"}' --priority high --delay 10m
  pipeline jobs add resize --attempts 5 --backoff exponential --backoff-delay 1s < images.jsonl
  pipeline jobs add ledger '{\"amount\": 5}' --sequence account-7 --group acme
  pipeline jobs add reindex 42 --debounce document-42 --debounce-period 5s";

#[derive(Args)]
pub(super) struct AddArgs {
    #[arg(value_name = "TYPE")]
    job_type: String,
    /// The job's data
    #[arg(allow_negative_numbers = true)]
    json: Option<String>,
    /// critical, high, medium, normal or low
    #[arg(long, default_value_t)]
    priority: Priority,
    /// Run it no sooner than this
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    delay: Option<Duration>,
    /// How many runs it gets in all
    #[arg(long, default_value_t = 1, value_name = "N")]
    attempts: u32,
    /// How the wait after a failure grows
    #[arg(long)]
    backoff: Option<Growth>,
    /// The wait that the backoff starts from [default: the delay]
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    backoff_delay: Option<Duration>,
    /// Fail a run that takes longer
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    ttl: Option<Duration>,
    /// If the type has a job with this key, print that job's id instead
    #[arg(long, requires = "json")]
    key: Option<String>,
    /// Remove it as soon as it is complete
    #[arg(long)]
    remove_on_complete: bool,
    /// Run it after the earlier jobs of this type and key, one at a time
    #[arg(long, value_name = "KEY")]
    sequence: Option<String>,
    /// Let the rest of its sequence go on if it fails for good
    #[arg(long, requires = "sequence")]
    continue_after_failure: bool,
    /// Put it in a group, such as its tenant; workers take from the groups in turn
    #[arg(long, value_name = "KEY")]
    group: Option<String>,
    /// Replace the job of this type and key that is still waiting out its debounce period
    #[arg(long, value_name = "KEY", requires = "debounce_period", conflicts_with = "delay")]
    debounce: Option<String>,
    /// How long it waits for a newer job to replace it
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    #[arg(requires = "debounce", conflicts_with = "delay")]
    debounce_period: Option<Duration>,
}

impl ValueEnum for Growth {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name()))
    }
}

impl AddArgs {
    /// Returns a job with this data and the settings from the command line.
    fn job<'q>(&self, queue: &'q Queue, data: &RawValue) -> NewJob<'q> {
        let mut job = queue
            .job(&self.job_type, data)
            .priority(self.priority)
            .attempts(self.attempts)
            .delay(self.delay.unwrap_or_default())
            .ttl(self.ttl.unwrap_or_default());
        if self.backoff.is_some() || self.backoff_delay.is_some() {
            job = job.backoff(Backoff::new(self.backoff.unwrap_or(Growth::Fixed), self.backoff_delay));
        }
        if let Some(key) = &self.key {
            job = job.idempotency_key(key);
        }
        if self.remove_on_complete {
            job = job.remove_on_complete();
        }
        if let Some(key) = &self.sequence {
            job = job.sequence(key);
        }
        if self.continue_after_failure {
            job = job.continue_after_failure();
        }
        if let Some(key) = &self.group {
            job = job.group(key);
        }
        if let (Some(key), Some(period)) = (&self.debounce, self.debounce_period) {
            job = job.debounce(key, period);
        }
        job
    }
}

/// Saves the job that the arguments give, or those on stdin, and prints their ids.
pub(super) async fn run(queue: &Queue, arguments: AddArgs) -> Result<(), Error> {
    if arguments.backoff.is_some() && arguments.backoff_delay.or(arguments.delay).is_none() {
        return Err("--backoff needs a --backoff-delay to start from".into());
    }
    let Some(json) = &arguments.json else { return add_from_stdin(queue, &arguments).await };
    let data = parse_data(json).map_err(|problem| format!("the job's data {problem}"))?;
    let job = arguments.job(queue, &data).save().await?;
    Ok(print_ids(&[job.id()])?)
}

/// Saves a job for each line of stdin, up to the first line that fails.
///
/// Whatever has arrived is saved together, so a file goes in large batches and a live pipe line by line.
async fn add_from_stdin(queue: &Queue, arguments: &AddArgs) -> Result<(), Error> {
    let (sender, mut receiver) = mpsc::channel(limits::BATCH);
    thread::spawn(move || read_stdin(&sender));
    let mut lines = Vec::new();
    let mut saved_count = 0;
    while receiver.recv_many(&mut lines, limits::BATCH).await > 0 {
        let jobs = lines.iter().map_while(|line| Some(arguments.job(queue, line.as_ref().ok()?)));
        let (ids, failure) = match queue.save_all(jobs).await {
            Ok(jobs) => (jobs.iter().map(Job::id).collect(), lines.drain(..).find_map(Result::err)),
            Err(JobError::PartlySaved { saved, cause }) => (saved, Some(cause.to_string())),
            Err(error) => (Vec::new(), Some(error.to_string())),
        };
        saved_count += ids.len();
        // The jobs matter more than their ids, so the command goes on if the reader of the ids has left.
        if let Err(error) = print_ids(&ids)
            && error.kind() != io::ErrorKind::BrokenPipe
        {
            return Err(error.into());
        }
        if let Some(failure) = failure {
            return Err(format!("{failure}; the {saved_count} job(s) before that were saved").into());
        }
    }
    Ok(())
}

/// Sends the data on each line of stdin that is not blank, or the line's error, until the receiver is dropped.
fn read_stdin(sender: &mpsc::Sender<Result<Box<RawValue>, String>>) {
    // There is room for a line ending, and for one more byte that shows that a line is too long.
    const MAX_LINE_BYTES: u64 = limits::DATA_BYTES as u64 + 3;
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(io::stdin());
    let mut stdin = BufReader::new(decoder);
    for number in 1u64.. {
        let mut line = Vec::new();
        let data = match stdin.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
            Ok(0) => return,
            Ok(_) if line.trim_ascii().is_empty() => continue,
            Ok(_) if line.trim_ascii().len() > limits::DATA_BYTES => {
                Err(format!("is over the limit of {} bytes", limits::DATA_BYTES))
            }
            Ok(_) => str::from_utf8(&line).map_err(|_| "is not UTF-8".to_owned()).and_then(parse_data),
            Err(error) => Err(format!("cannot be read: {error}")),
        };
        if sender.blocking_send(data.map_err(|problem| format!("line {number} {problem}"))).is_err() {
            return;
        }
    }
}

/// Parses a job's data. The error is the rest of a sentence whose subject the caller supplies.
fn parse_data(json: &str) -> Result<Box<RawValue>, String> {
    serde_json::from_str(json.trim_end()).map_err(|error| {
        // serde_json gives its reason only together with a line number, which would contradict the line of stdin.
        let message = error.to_string();
        let position = format!(" at line {} column {}", error.line(), error.column());
        let reason = message.strip_suffix(&position).unwrap_or(&message);
        format!("is not one JSON value: {reason} at column {}", error.column())
    })
}

fn print_ids(ids: &[u64]) -> io::Result<()> {
    let text: String = ids.iter().map(|id| format!("{id}\n")).collect();
    io::stdout().write_all(text.as_bytes())
}
