//! `pipeline jobs`: adds, runs and manages the jobs in a store.
//!
//! [`run`] opens the queue and dispatches on the subcommand. Most subcommands are one call to the [`Queue`], and are in
//! this file. [`add`] saves jobs. [`work`] runs a program for each job, which [`launcher`] starts and, on Unix,
//! `watchdog` kills if the worker dies.
//!
//! A *worker* is the process of `pipeline jobs work`, and its *command* is the program that it runs. An *attempt* is
//! one run of a job, and the *backoff* is the wait after a failed attempt. A worker holds each job on a *lease* that it
//! keeps renewing; if the worker dies, the lease ends and the job returns to the queue.

mod add;
mod launcher;
#[cfg(unix)]
mod watchdog;
mod work;

use clap::{Args, Subcommand};
use serde::Serialize;

use super::console::print_json;
use super::store::StoreArgs;
use crate::Error;
use crate::jobs::{JobRecord, Listing, Queue, State, limits};

pub(super) const EXAMPLES: &str = "\
Examples:
  pipeline jobs add email '{\"to\": \"a@example.com\"}'
  pipeline jobs work email --concurrency 4 -- ./send-email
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
    /// Prints one job with its log, as JSON
    #[command(after_help = "Example:\n  pipeline jobs show 7")]
    Show { id: u64 },
    /// Queues jobs again, with all their attempts
    #[command(after_help = "Example:\n  pipeline jobs retry 7 8")]
    Retry(JobIdArgs),
    /// Fails jobs that have not ended, and stops those that are running
    #[command(after_help = "Example:\n  pipeline jobs cancel 7")]
    Cancel(JobIdArgs),
    /// Removes jobs with their data and logs
    #[command(after_help = "Example:\n  pipeline jobs remove 7")]
    Remove(JobIdArgs),
    /// Keeps all workers from taking jobs of a type
    #[command(after_help = "Example:\n  pipeline jobs pause email")]
    Pause(JobTypeArgs),
    /// Undoes pause
    #[command(after_help = "Example:\n  pipeline jobs resume email")]
    Resume(JobTypeArgs),
}

#[derive(Args)]
struct JobIdArgs {
    #[arg(required = true, value_name = "ID")]
    ids: Vec<u64>,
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
    if !matches!(command, JobsCommand::Add(_) | JobsCommand::Work(_) | JobsCommand::Pause(_)) {
        store.note_if_new();
    }
    let queue = Queue::open(store.store).await?;
    match command {
        JobsCommand::Add(arguments) => add::run(&queue, arguments).await,
        JobsCommand::Work(arguments) => work::run(&queue, arguments).await,
        JobsCommand::Stats { job_type: None } => print_json(&queue.counts().await?),
        JobsCommand::Stats { job_type: Some(job_type) } => print_json(&queue.counts_of(&job_type).await?),
        JobsCommand::List(arguments) => list(&queue, arguments).await,
        JobsCommand::Show { id } => show(&queue, id).await,
        JobsCommand::Retry(JobIdArgs { ids }) => for_each_id(ids, async |id| Ok(queue.retry(id).await?)).await,
        JobsCommand::Cancel(JobIdArgs { ids }) => for_each_id(ids, async |id| Ok(queue.cancel(id).await?)).await,
        JobsCommand::Remove(JobIdArgs { ids }) => for_each_id(ids, async |id| Ok(queue.remove(id).await?)).await,
        JobsCommand::Pause(JobTypeArgs { job_type }) => Ok(queue.pause(&job_type).await?),
        JobsCommand::Resume(JobTypeArgs { job_type }) => Ok(queue.resume(&job_type).await?),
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

async fn show(queue: &Queue, id: u64) -> Result<(), Error> {
    #[derive(Serialize)]
    struct JobWithLog {
        #[serde(flatten)]
        job: JobRecord,
        log: Vec<String>,
    }
    print_json(&JobWithLog { job: queue.record(id).await?, log: queue.log(id).await? })
}

/// Applies the action to every id, even after it has failed for one, and reports all errors together.
async fn for_each_id(ids: Vec<u64>, action: impl AsyncFn(u64) -> Result<(), Error>) -> Result<(), Error> {
    let mut errors = Vec::new();
    for id in ids {
        errors.extend(action(id).await.err());
    }
    if errors.is_empty() { Ok(()) } else { Err(crate::core::join_with_commas(errors).into()) }
}
