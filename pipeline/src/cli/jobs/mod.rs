//! `pipeline jobs`.

mod add;
mod launcher;
#[cfg(unix)]
mod watchdog;
mod work;

use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde::Serialize;

use crate::Error;
use crate::jobs::{JobRecord, Listing, Queue, State, limits};
use crate::store::Address;

pub(super) const EXAMPLES: &str = "\
Examples:
  pipeline jobs add email '{\"to\": \"a@example.com\"}'
  pipeline jobs work email --concurrency 4 -- ./send-email
  pipeline jobs stats --store redis://127.0.0.1:6379";

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    store: Store,

    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
pub(super) struct Store {
    /// A SQLite file, or a redis:// URL
    #[arg(long, global = true, value_name = "PATH_OR_URL", default_value = "jobs.db")]
    #[arg(env = "PIPELINE_STORE", hide_env_values = true)]
    pub store: PathBuf,
}

impl Store {
    pub fn missing_file(&self) -> Option<&PathBuf> {
        Some(&self.store).filter(|path| matches!(Address::parse(path.into()), Ok(Address::Sqlite(_))) && !path.exists())
    }

    /// A mistyped path must not look like a store without jobs.
    pub fn note_if_new(&self) {
        if let Some(path) = self.missing_file() {
            super::note(format!("there was no store at {}, so an empty one is made", path.display()));
        }
    }
}

#[derive(Subcommand)]
enum Command {
    /// Saves a job and prints its id; without JSON, one job for each line of stdin
    #[command(after_help = add::EXAMPLES)]
    Add(add::Arguments),
    /// Runs a command for each job, until it is interrupted
    #[command(after_help = work::EXAMPLES)]
    Work(work::Arguments),
    /// Prints how many jobs are in each state, as JSON
    #[command(after_help = "Example:\n  pipeline jobs stats --type email")]
    Stats {
        /// Only jobs of this type
        #[arg(long = "type", value_name = "TYPE")]
        job_type: Option<String>,
    },
    /// Prints jobs by id, one JSON line each
    #[command(after_help = "Example:\n  pipeline jobs list --state failed --type email --newest-first")]
    List(ListArguments),
    /// Prints one job with its log, as JSON
    #[command(after_help = "Example:\n  pipeline jobs show 7")]
    Show { id: u64 },
    /// Queues jobs again, with all their attempts
    #[command(after_help = "Example:\n  pipeline jobs retry 7 8")]
    Retry(Ids),
    /// Fails jobs that have not ended, and stops those that are running
    #[command(after_help = "Example:\n  pipeline jobs cancel 7")]
    Cancel(Ids),
    /// Removes jobs with their data and logs
    #[command(after_help = "Example:\n  pipeline jobs remove 7")]
    Remove(Ids),
    /// Keeps all workers from taking jobs of a type
    #[command(after_help = "Example:\n  pipeline jobs pause email")]
    Pause(Type),
    /// Undoes pause
    #[command(after_help = "Example:\n  pipeline jobs resume email")]
    Resume(Type),
}

#[derive(Args)]
struct Ids {
    #[arg(required = true, value_name = "ID")]
    ids: Vec<u64>,
}

#[derive(Args)]
struct Type {
    #[arg(value_name = "TYPE")]
    job_type: String,
}

#[derive(Args)]
struct ListArguments {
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

pub(super) async fn run(Arguments { store, command }: Arguments) -> Result<(), Error> {
    if !matches!(command, Command::Add(_) | Command::Work(_) | Command::Pause(_)) {
        store.note_if_new();
    }
    let queue = Queue::open(store.store).await?;
    match command {
        Command::Add(arguments) => add::run(&queue, arguments).await,
        Command::Work(arguments) => work::run(&queue, arguments).await,
        Command::Stats { job_type: None } => print(&queue.counts().await?),
        Command::Stats { job_type: Some(job_type) } => print(&queue.counts_of(&job_type).await?),
        Command::List(arguments) => list(&queue, arguments).await,
        Command::Show { id } => show(&queue, id).await,
        Command::Retry(Ids { ids }) => for_each(ids, async |id| Ok(queue.retry(id).await?)).await,
        Command::Cancel(Ids { ids }) => for_each(ids, async |id| Ok(queue.cancel(id).await?)).await,
        Command::Remove(Ids { ids }) => for_each(ids, async |id| Ok(queue.remove(id).await?)).await,
        Command::Pause(Type { job_type }) => Ok(queue.pause(&job_type).await?),
        Command::Resume(Type { job_type }) => Ok(queue.resume(&job_type).await?),
    }
}

async fn list(
    queue: &Queue,
    ListArguments { state, job_type, newest_first, skip, limit }: ListArguments,
) -> Result<(), Error> {
    let listing = state.into_iter().fold(Listing::all(), Listing::in_state);
    let listing = job_type.into_iter().fold(listing, Listing::of_type);
    let listing = if newest_first { listing.newest_first() } else { listing };
    let (mut page, mut left) = (listing.clone().skip(skip), limit.unwrap_or(u64::MAX));
    while let ids @ [.., last] = &queue.ids(page.take(left.min(limits::BATCH as u64) as usize)).await?[..] {
        for ids in ids.chunks(limits::READ_TOGETHER) {
            queue.records(ids).await?.iter().try_for_each(print)?;
        }
        (page, left) = (listing.clone().after(*last), left - ids.len() as u64);
    }
    Ok(())
}

async fn show(queue: &Queue, id: u64) -> Result<(), Error> {
    #[derive(Serialize)]
    struct Shown {
        #[serde(flatten)]
        job: JobRecord,
        log: Vec<String>,
    }
    print(&Shown { job: queue.record(id).await?, log: queue.log(id).await? })
}

/// One id that is wrong does not keep the others from their turn.
async fn for_each(ids: Vec<u64>, act: impl AsyncFn(u64) -> Result<(), Error>) -> Result<(), Error> {
    let mut errors = Vec::new();
    for id in ids {
        errors.extend(act(id).await.err());
    }
    if errors.is_empty() { Ok(()) } else { Err(crate::core::listed(errors).into()) }
}

fn print(value: &impl Serialize) -> Result<(), Error> {
    Ok(writeln!(io::stdout(), "{}", one_line(&serde_json::to_string(value)?))?)
}

/// In JSON, a line break can only be white space.
fn one_line(json: &str) -> String {
    json.replace(['\n', '\r'], " ")
}
