//! `pipeline jobs add`.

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
  pipeline jobs add resize --attempts 5 --backoff exponential --backoff-delay 1s < images.jsonl";

#[derive(Args)]
pub(super) struct Arguments {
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
}

impl ValueEnum for Growth {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name()))
    }
}

impl Arguments {
    fn job<'q>(&self, queue: &'q Queue, data: &RawValue) -> NewJob<'q> {
        let job = queue.job(&self.job_type, data).priority(self.priority).attempts(self.attempts);
        let job = job.delay(self.delay.unwrap_or_default()).ttl(self.ttl.unwrap_or_default());
        let job = match (self.backoff, self.backoff_delay) {
            (None, None) => job,
            (growth, delay) => job.backoff(Backoff::new(growth.unwrap_or(Growth::Fixed), delay)),
        };
        let job = self.key.iter().fold(job, NewJob::idempotency_key);
        if self.remove_on_complete { job.remove_on_complete() } else { job }
    }
}

pub(super) async fn run(queue: &Queue, arguments: Arguments) -> Result<(), Error> {
    if arguments.backoff.is_some() && arguments.backoff_delay.or(arguments.delay).is_none() {
        return Err("--backoff needs a --backoff-delay to start from".into());
    }
    if let Some(json) = &arguments.json {
        let data = parse(json).map_err(|problem| format!("the job's data {problem}"))?;
        return Ok(print_ids([arguments.job(queue, &data).save().await?.id()])?);
    }

    // Whatever has arrived is saved together, so a file goes in large batches and a live pipe line by line.
    let (sender, mut receiver) = mpsc::channel(limits::BATCH);
    thread::spawn(move || lines().try_for_each(|line| sender.blocking_send(line).map_err(drop)));
    let (mut arrived, mut saved) = (Vec::new(), 0);
    while receiver.recv_many(&mut arrived, limits::BATCH).await > 0 {
        let jobs = arrived.iter().map_while(|line| Some(arguments.job(queue, line.as_ref().ok()?)));
        let (ids, failure) = match queue.save_all(jobs).await {
            Ok(jobs) => (jobs.iter().map(Job::id).collect(), arrived.drain(..).find_map(Result::err)),
            Err(JobError::PartlySaved { saved, cause }) => (saved, Some(cause.to_string())),
            Err(error) => (Vec::new(), Some(error.to_string())),
        };
        saved += ids.len();
        // The jobs matter more than their ids, so a reader who has left stops nothing.
        print_ids(ids).or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?;
        if let Some(failure) = failure {
            return Err(format!("{failure}; the {saved} job(s) before that were saved").into());
        }
    }
    Ok(())
}

/// The data on each line of stdin that is not blank.
fn lines() -> impl Iterator<Item = Result<Box<RawValue>, String>> {
    let mut stdin =
        BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(io::stdin()));
    let read = move |number: u64| {
        let mut line = Vec::new();
        let data = match stdin.by_ref().take(limits::DATA_BYTES as u64 + 3).read_until(b'\n', &mut line) {
            Ok(0) => return None,
            Ok(_) if line.trim_ascii().len() > limits::DATA_BYTES => {
                Err(format!("is over the limit of {} bytes", limits::DATA_BYTES))
            }
            Ok(_) if line.trim_ascii().is_empty() => return Some(None),
            Ok(_) => str::from_utf8(&line).map_err(|_| "is not UTF-8".to_owned()).and_then(parse),
            Err(error) => Err(format!("cannot be read: {error}")),
        };
        Some(Some(data.map_err(|problem| format!("line {number} {problem}"))))
    };
    (1..).map_while(read).flatten()
}

fn parse(json: &str) -> Result<Box<RawValue>, String> {
    serde_json::from_str(json.trim_end()).map_err(|error| {
        let message = error.to_string();
        let reason = message.split(" at line").next().unwrap_or_default();
        format!("is not one JSON value: {reason} at column {}", error.column())
    })
}

fn print_ids(ids: impl IntoIterator<Item = u64>) -> io::Result<()> {
    io::stdout().write_all(String::from_iter(ids.into_iter().map(|id| format!("{id}\n"))).as_bytes())
}
