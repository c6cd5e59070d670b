//! Ways to save, run and wait for jobs that the tests of the job queue share.

use std::process::Command;
use std::time::Duration;

use pipeline::jobs::{Job, JobRecord, Listing, ManualClock, Queue, State, Worker};
pub use tests::stores::*;

/// Starts `rig` in that role.
pub fn rig(store: &Store, role: &str) -> Process {
    Process::start(Command::new(env!("CARGO_BIN_EXE_rig")).args([role, &store.address]))
}

/// Waits until the job is in that state, and returns its record.
pub async fn when(job: &Job, state: State) -> JobRecord {
    until(async || job.record().await.unwrap().state == state).await;
    job.record().await.unwrap()
}

/// Saves jobs of the type `work`, whose data counts up from 0.
pub async fn save(queue: &Queue, count: u32) -> Vec<Job> {
    queue.save_all((0..count).map(|number| queue.job("work", &number))).await.unwrap()
}

/// Completes each job with its data as the result, and logs its id.
pub async fn echo(queue: &Queue, concurrency: usize) -> (Worker, Log) {
    let log = Log::default();
    let seen = log.clone();
    let handler = move |data: serde_json::Value, job: Job| {
        seen.push(job.id());
        async { Ok(data) }
    };
    (queue.process_fn("work", concurrency, handler).await.unwrap(), log)
}

/// A handler that never ends.
pub async fn hang(_: u32, _: Job) -> Result<(), pipeline::Error> {
    std::future::pending().await
}

/// Reads all pages of a listing.
pub async fn everything(queue: &Queue, listing: Listing) -> Vec<JobRecord> {
    let mut all = Vec::new();
    loop {
        match queue.list(listing.clone().skip(all.len() as u64).take(1000)).await.unwrap() {
            page if page.is_empty() => return all,
            page => all.extend(page),
        }
    }
}

/// Checks the counts and the listings by state against the jobs themselves, and returns those.
pub async fn recount(queue: &Queue) -> Vec<JobRecord> {
    let (all, counts) = (everything(queue, Listing::all()).await, queue.counts().await.unwrap());
    for state in State::ALL {
        let ids = Vec::from_iter(all.iter().filter(|job| job.state == state).map(|job| job.id));
        assert_eq!(counts.of(state), ids.len() as u64, "{state}");
        assert_eq!(
            Vec::from_iter(everything(queue, Listing::all().in_state(state)).await.iter().map(|job| job.id)),
            ids
        );
        for job_type in queue.types().await.unwrap() {
            let count = all.iter().filter(|job| job.state == state && job.job_type == job_type.name).count();
            assert_eq!(queue.counts_of(&job_type.name).await.unwrap().of(state), count as u64);
        }
    }
    all
}

/// Claims `count` jobs of the type `work` with a worker that renews their leases once, a millisecond later, and then
/// dies.
pub async fn claim_and_die(store: &Store, clock: &ManualClock, count: u64, lease: Duration) {
    let address = store.address.clone();
    let clock = clock.clone();
    let claim_all = async move || {
        let queue = Queue::open(&address).clock(&clock).await.unwrap();
        let worker = queue.process_fn("work", count as usize, hang).lease(lease).await.unwrap();
        until(async || queue.counts().await.unwrap().active == count).await;
        clock.advance(ms(1)).await;
        std::mem::forget(worker);
    };
    // A runtime that stops dead leaves its claims behind, as a process that is killed does.
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    tokio::task::spawn_blocking(move || runtime().block_on(claim_all())).await.unwrap();
}

/// Whether the process exists and is no zombie.
pub fn is_running(process: &str) -> bool {
    // A small Linux system may have no `ps`.
    let state = if cfg!(target_os = "linux") {
        let status = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
        status.rsplit(')').next().unwrap_or_default().to_owned()
    } else {
        String::from_utf8(Command::new("ps").args(["-o", "stat=", "-p", process]).output().unwrap().stdout).unwrap()
    };
    state.trim().chars().next().is_some_and(|letter| letter != 'Z')
}
