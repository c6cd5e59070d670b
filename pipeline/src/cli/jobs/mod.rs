//! `pipeline jobs`: adds, runs and manages the jobs in a store.
//!
//! [`run`] opens the queue and dispatches on the subcommand. Most subcommands are one call to the [`Queue`], and are in
//! this file. [`add`] saves jobs, [`change`] retries, cancels and removes them, [`signal`] signals one, and [`limit`]
//! limits a type. [`work`] runs a program for each job, which [`launcher`] starts and, on Unix, `watchdog` kills if the
//! worker dies.
//!
//! A *worker* is the process of `pipeline jobs work`, and its *command* is the program that it runs. An *attempt* is
//! one run of a job, and the *backoff* is the wait after a failed attempt. A worker holds each job on a *lease* that it
//! keeps renewing; if the worker dies, the lease ends and the job returns to the queue.

mod add;
mod change;
mod launcher;
mod limit;
mod signal;
#[cfg(unix)]
mod watchdog;
mod work;

use std::io::{self, Write};

use clap::{Args, Subcommand};
use serde::Serialize;

use self::change::{Action, ChangeArgs};
use super::console::print_json;
use super::store::StoreArgs;
use crate::Error;
use crate::jobs::{JobRecord, Listing, Queue, State, StepRecord, limits, postgres_schema_sql};

pub(super) const EXAMPLES: &str = "\
Examples:
  pipeline jobs add email '{\"to\": \"a@example.com\"}'
  pipeline jobs work email --concurrency 4 -- ./send-email
  pipeline jobs list --state failed --store postgres://localhost/shop
  pipeline jobs stats --store redis://127.0.0.1:6379";

#[derive(Args)]
pub(super) struct JobsArgs {
    #[command(flatten)]
    store: StoreArgs,

    #[command(subcommand)]
    command: JobsCommand,
}

#[derive(Subcommand)]
enum JobsCommand {
    /// Saves a job and prints its id; without JSON, one job for each line of stdin
    #[command(after_help = add::EXAMPLES)]
    Add(add::AddArgs),
    /// Runs a command for each job, until it is interrupted
    #[command(after_help = work::EXAMPLES)]
    Work(work::WorkArgs),
    /// Prints how many jobs are in each state, as JSON
    #[command(after_help = "Example:\n  pipeline jobs stats --type email")]
    Stats {
        /// Only jobs of this type
        #[arg(long = "type", value_name = "TYPE")]
        job_type: Option<String>,
    },
    /// Prints jobs by id, one JSON line each
    #[command(after_help = "Example:\n  pipeline jobs list --state failed --type email --newest-first")]
    List(ListArgs),
    /// Prints one job with its log and the steps of its resumable run, as JSON
    #[command(after_help = "Examples:\n  pipeline jobs show 7\n  pipeline jobs show --type email --key welcome-ada")]
    Show(ShowArgs),
    /// Sends a signal to a job whose run waits for it, or will
    #[command(after_help = signal::EXAMPLES)]
    Signal(signal::SignalArgs),
    /// Queues jobs again, with all their attempts
    #[command(after_help = change::RETRY_EXAMPLES)]
    Retry(change::RetryArgs),
    /// Fails jobs that have not ended, and stops those that are running
    #[command(after_help = change::CANCEL_EXAMPLES)]
    Cancel(ChangeArgs),
    /// Removes jobs with their data and logs
    #[command(after_help = change::REMOVE_EXAMPLES)]
    Remove(ChangeArgs),
    /// Sets or prints how many jobs of a type may run at a time, and how often they may start
    #[command(after_help = limit::EXAMPLES)]
    Limit(limit::LimitArgs),
    /// Prints the live workers with their types and slots, one JSON line each
    #[command(after_help = "Example:\n  pipeline jobs workers")]
    Workers,
    /// Keeps all workers from taking jobs of a type
    #[command(after_help = "Example:\n  pipeline jobs pause email")]
    Pause(JobTypeArgs),
    /// Undoes pause
    #[command(after_help = "Example:\n  pipeline jobs resume email")]
    Resume(JobTypeArgs),
    /// Prints the SQL that makes a PostgreSQL store, without connecting to one
    #[command(after_help = "Example:\n  pipeline jobs schema > migrations/0007_pipeline.sql")]
    Schema {
        /// The schema that holds the store
        #[arg(long, default_value = "pipeline", value_name = "NAME")]
        schema: String,
    },
}

#[derive(Args)]
struct ShowArgs {
    /// The job's id
    #[arg(required_unless_present = "key", conflicts_with_all = ["job_type", "key"])]
    id: Option<u64>,
    /// The type of the job with that --key
    #[arg(long = "type", value_name = "TYPE", requires = "key")]
    job_type: Option<String>,
    /// The idempotency key that the job was saved with
    #[arg(long, requires = "job_type")]
    key: Option<String>,
}

#[derive(Args)]
struct JobTypeArgs {
    #[arg(value_name = "TYPE")]
    job_type: String,
}

#[derive(Args)]
struct ListArgs {
    /// Only jobs in this state: inactive, delayed, active, complete or failed
    #[arg(long)]
    state: Option<State>,
    /// Only jobs of this type
    #[arg(long = "type", value_name = "TYPE")]
    job_type: Option<String>,
    /// Only the failed jobs that keep their sequences waiting
    #[arg(long, conflicts_with = "state")]
    holding_sequences: bool,
    /// Start from the highest id
    #[arg(long)]
    newest_first: bool,
    /// Leave out the first so many
    #[arg(long, default_value_t = 0, value_name = "N")]
    skip: u64,
    /// At most so many [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
}

pub(super) async fn run(JobsArgs { store, command }: JobsArgs) -> Result<(), Error> {
    if let JobsCommand::Schema { schema } = &command {
        return Ok(writeln!(io::stdout(), "{}", postgres_schema_sql(schema)?.trim_end())?);
    }
    let expects_new_store = match &command {
        JobsCommand::Add(_) | JobsCommand::Work(_) | JobsCommand::Pause(_) => true,
        JobsCommand::Limit(arguments) => arguments.changes_limits(),
        _ => false,
    };
    if !expects_new_store {
        store.note_if_new();
    }
    let queue = Queue::open(store.store).await?;
    match command {
        JobsCommand::Add(arguments) => add::run(&queue, arguments).await,
        JobsCommand::Work(arguments) => work::run(&queue, arguments).await,
        JobsCommand::Stats { job_type: None } => print_json(&queue.counts().await?),
        JobsCommand::Stats { job_type: Some(job_type) } => print_json(&queue.counts_of(&job_type).await?),
        JobsCommand::List(arguments) => list(&queue, arguments).await,
        JobsCommand::Show(arguments) => show(&queue, arguments).await,
        JobsCommand::Retry(arguments) => change::retry(&queue, arguments).await,
        JobsCommand::Signal(arguments) => signal::run(&queue, arguments).await,
        JobsCommand::Cancel(arguments) => change::run(&queue, Action::Cancel, arguments).await,
        JobsCommand::Remove(arguments) => change::run(&queue, Action::Remove, arguments).await,
        JobsCommand::Limit(arguments) => limit::run(&queue, arguments).await,
        JobsCommand::Workers => list_workers(&queue).await,
        JobsCommand::Pause(JobTypeArgs { job_type }) => Ok(queue.pause(&job_type).await?),
        JobsCommand::Resume(JobTypeArgs { job_type }) => Ok(queue.resume(&job_type).await?),
        JobsCommand::Schema { .. } => unreachable!("it was handled before the queue was opened"),
    }
}

/// Prints the jobs that match, and reads them in batches so that a long list takes little memory.
async fn list(queue: &Queue, arguments: ListArgs) -> Result<(), Error> {
    let mut listing = Listing::all();
    if let Some(state) = arguments.state {
        listing = listing.in_state(state);
    }
    if let Some(job_type) = arguments.job_type {
        listing = listing.of_type(job_type);
    }
    if arguments.holding_sequences {
        listing = listing.holding_sequences();
    }
    if arguments.newest_first {
        listing = listing.newest_first();
    }
    let mut page = listing.clone().skip(arguments.skip);
    let mut remaining = arguments.limit.unwrap_or(u64::MAX);
    loop {
        let ids = queue.ids(page.take(remaining.min(limits::BATCH as u64) as usize)).await?;
        let Some(&last_id) = ids.last() else { return Ok(()) };
        for chunk in ids.chunks(limits::JOBS_PER_READ) {
            for job in queue.records(chunk).await? {
                print_json(&job)?;
            }
        }
        page = listing.clone().after(last_id);
        remaining -= ids.len() as u64;
    }
}

async fn show(queue: &Queue, arguments: ShowArgs) -> Result<(), Error> {
    #[derive(Serialize)]
    struct JobWithLog {
        #[serde(flatten)]
        job: JobRecord,
        log: Vec<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        steps: Vec<StepRecord>,
    }
    let id = match arguments {
        ShowArgs { id: Some(id), .. } => id,
        ShowArgs { job_type: Some(job_type), key: Some(key), .. } => queue.require_key(&job_type, &key).await?,
        _ => return Err("give a job's id, or its --type and --key".into()),
    };
    print_json(&JobWithLog { job: queue.record(id).await?, log: queue.log(id).await?, steps: queue.steps(id).await? })
}

async fn list_workers(queue: &Queue) -> Result<(), Error> {
    for worker in queue.workers().await? {
        print_json(&worker)?;
    }
    Ok(())
}
