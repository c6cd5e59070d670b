use std::process::Command;

use pipeline::jobs::{Job, JobRecord, Listing, Queue, State, Worker};
pub use tests::stores::*;

/// Starts `rig` in that role.
pub fn rig(store: &Store, role: &str) -> Process {
    Process::start(Command::new(env!("CARGO_BIN_EXE_rig")).args([role, &store.address]))
}

/// The job, once it is in that state.
pub async fn when(job: &Job, state: State) -> JobRecord {
    until(async || job.record().await.unwrap().state == state).await;
    job.record().await.unwrap()
}

pub async fn drained(queue: &Queue) {
    until(async || queue.counts().await.unwrap().unfinished() == 0).await;
}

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

pub async fn hang(_: u32, _: Job) -> Result<(), pipeline::Error> {
    std::future::pending().await
}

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
