//! An input that reads jobs, and completes each once it is acknowledged.
//!
//! A crash can fall between a checkpoint and the completion of its jobs. So the bookmark lists the jobs that were read
//! and may not be complete, and a resumed run completes those first.

use std::collections::BTreeMap;
use std::future::pending;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use super::Jobs;
use crate::Error;
use crate::core::lock;
use crate::jobs::{Job, JobError, Listing, Queue, State, StoreError, Worker, limits};
use crate::records::Value;
use crate::stream::Segment;
use crate::stream::plugin::{About, Batch, InputPlugin, Supply};

/// So many jobs can wait for the next checkpoint.
const HELD: usize = 10_000;

impl Queue {
    /// A workflow's input that takes the data of each job of this type, from all processes. With checkpoints, each counts
    /// once whatever crashes, so this is how a pipeline feeds a workflow durably. It never ends.
    ///
    /// Only one run at a time may read a type, because it starts by taking back the jobs that the last one held.
    pub fn input<T: Segment + DeserializeOwned>(&self, job_type: &str) -> impl InputPlugin<Segment = T> + use<T> {
        FromJobs::new(Jobs::of(self, job_type))
    }
}

/// By id, when each job was saved. That tells it from the job with the same id in a store that has replaced its own.
type Unsettled = BTreeMap<u64, u64>;

/// The worker keeps the job's lease until this is answered.
type Release = oneshot::Sender<()>;

pub(super) struct FromJobs<T> {
    jobs: Jobs,
    unsettled: Arc<Mutex<Unsettled>>,
    claiming: Option<(Worker, mpsc::UnboundedReceiver<(u64, Release)>)>,
    segment: PhantomData<fn() -> T>,
}

impl<T> FromJobs<T> {
    pub fn new(jobs: Jobs) -> Self {
        Self { jobs, unsettled: Arc::default(), claiming: None, segment: PhantomData }
    }
}

impl<T: Segment + DeserializeOwned> InputPlugin for FromJobs<T> {
    type Segment = T;

    fn about(&self) -> About {
        self.jobs.about().resumable()
    }

    async fn open(&mut self, bookmark: Option<Value>) -> Result<(), Error> {
        let (queue, job_type) = (self.jobs.queue().await?, &self.jobs.job_type);
        let counted = bookmark.map_or(Ok(None), |bookmark| bookmark.to::<Option<Vec<(u64, u64)>>>())?;
        for counted in counted.unwrap_or_default().chunks(limits::BATCH) {
            let found = queue.records(&Vec::from_iter(counted.iter().map(|&(id, _)| id))).await?;
            let open =
                found.iter().filter(|job| job.state != State::Complete && counted.contains(&(job.id, job.created_at)));
            try_join_all(open.map(|job| complete(&queue, job.id))).await?;
        }
        take_back(&queue, job_type).await?;

        let (sender, claims) = mpsc::unbounded_channel();
        let hold = move |_: IgnoredAny, job: Job| {
            let (release, released) = oneshot::channel();
            let _ = sender.send((job.id(), release));
            async { if released.await.is_ok() { Ok(()) } else { pending().await } }
        };
        self.claiming = Some((queue.process_fn(job_type, HELD, hold).close_timeout(Duration::ZERO).await?, claims));
        Ok(())
    }

    async fn read(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        let (queue, mut claimed) = (self.jobs.queue().await?, Vec::new());
        let (_, claims) = self.claiming.as_mut().ok_or("the store is not open")?;
        if claims.recv_many(&mut claimed, batch.room().min(limits::BATCH)).await == 0 {
            return Err("its worker has stopped".into());
        }
        // A job whose lease has run out comes again.
        claimed.retain(|(id, _)| !lock(&self.unsettled).contains_key(id));
        let mut claimed = BTreeMap::from_iter(claimed);
        let ids = Vec::from_iter(claimed.keys().copied());
        let mut taken = Vec::new();
        for job in outlasting(|| queue.records(&ids)).await?.into_iter().filter(|job| job.state == State::Active) {
            let place = |reason| format!("job {}: {reason}", job.id);
            match serde_json::from_str(job.data.get()) {
                Ok(data) => batch.push_record(data, place),
                Err(error) => batch.reject(job.data.get(), place(error.to_string())),
            }
            lock(&self.unsettled).insert(job.id, job.created_at);
            taken.extend(claimed.remove_entry(&job.id));
        }
        let unsettled = self.unsettled.clone();
        batch.on_acknowledged(move || drop(tokio::spawn(settle(queue, taken, unsettled))));
        Ok(Supply::More)
    }

    fn bookmark(&self) -> Value {
        Value::of(&Vec::from_iter(lock(&self.unsettled).iter())).unwrap_or_default()
    }
}

/// What a run that has crashed held would otherwise come a lease later, out of order.
async fn take_back(queue: &Queue, job_type: &str) -> Result<(), JobError> {
    let held = Listing::all().of_type(job_type).in_state(State::Active).take(limits::BATCH);
    let mut ids = queue.ids(held.clone()).await?;
    while let Some(&last) = ids.last() {
        // One that cannot be moved comes back when its lease ends.
        join_all(ids.iter().map(|&id| queue.retry_from(id, vec![State::Active]))).await;
        ids = queue.ids(held.clone().after(last)).await?;
    }
    Ok(())
}

async fn settle(queue: Queue, jobs: Vec<(u64, Release)>, unsettled: Arc<Mutex<Unsettled>>) {
    let completed = join_all(jobs.iter().map(|&(id, _)| complete(&queue, id))).await;
    for ((id, release), completed) in jobs.into_iter().zip(completed) {
        if completed.is_ok() {
            lock(&unsettled).remove(&id);
        }
        let _ = release.send(());
    }
}

/// Also if its lease is lost, since it has been counted.
async fn complete(queue: &Queue, id: u64) -> Result<(), JobError> {
    match outlasting(|| queue.set_state(id, State::Complete)).await {
        Err(JobError::NotFound(_)) => Ok(()),
        completed => completed,
    }
}

/// Like a worker, it waits out an outage of any length.
async fn outlasting<T, F: Future<Output = Result<T, JobError>>>(call: impl Fn() -> F) -> Result<T, JobError> {
    loop {
        match call().await {
            Err(JobError::Store(StoreError::Unavailable { .. }) | JobError::Backlog) => {
                sleep(Duration::from_millis(500)).await
            }
            result => return result,
        }
    }
}
