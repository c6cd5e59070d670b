//! What all routes share.

use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, pending};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::task::JoinSet;

use super::jobs::{self, Throughput};
use super::live::Feed;
use super::refusal::Refusal;
use super::runs::{Revealed, Watched};
use super::transfer::Budget;
use super::{Access, limits};
use crate::jobs::Queue;
use crate::query::Operators;
use crate::stream::Monitor;

pub(super) type State = axum::extract::State<Arc<Hub>>;

pub(super) struct Hub {
    pub access: Access,
    pub is_read_only: bool,
    pub queue: Option<Queue>,
    pub pipelines: Vec<Watched>,
    pub workflows: Vec<(String, Monitor)>,
    pub revealed: Arc<Revealed>,
    pub operators: Operators,
    pub feed: Feed,
    pub throughput: Arc<Throughput>,
    pub stop: Shared<BoxFuture<'static, ()>>,
    pub uploads: Budget,
    pub responses: Budget,
    requests: Semaphore,
    pub scrapes: Semaphore,
    pub searches: Quota,
    pub subscribers: Quota,
    pub queries: Quota,
    follower: OnceLock<JoinSet<()>>,
}

impl Hub {
    pub fn new(access: Access) -> Self {
        Self {
            access,
            is_read_only: false,
            queue: None,
            pipelines: Vec::new(),
            workflows: Vec::new(),
            revealed: Arc::default(),
            operators: Operators::default(),
            feed: Feed::default(),
            throughput: Arc::default(),
            stop: pending().boxed().shared(),
            uploads: Budget::default(),
            responses: Budget::default(),
            requests: Semaphore::new(limits::REQUESTS),
            scrapes: Semaphore::new(limits::SCRAPES),
            searches: Quota::new("searches", limits::SEARCHES),
            subscribers: Quota::new("subscribers", limits::SUBSCRIBERS),
            queries: Quota::new("live queries", limits::QUERIES),
            follower: OnceLock::new(),
        }
    }

    pub fn queue(&self) -> Result<&Queue, Refusal> {
        self.queue.as_ref().ok_or_else(|| Refusal::not_found("this dashboard has no job queue"))
    }

    /// Waits for a turn to work on a request about jobs. The holder of a turn must never wait for a client.
    pub async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        self.requests.acquire().await.ok()
    }

    /// Starts to follow the queue's events, as soon as there is a runtime.
    pub fn wake(&self) {
        if let (Some(queue), Ok(_)) = (&self.queue, tokio::runtime::Handle::try_current()) {
            let follow = || jobs::follow(queue.clone(), self.throughput.clone(), self.feed.clone());
            self.follower.get_or_init(|| JoinSet::from_iter([follow()]));
        }
    }
}

/// How many of something there may be at once.
pub(super) struct Quota {
    what: &'static str,
    limit: usize,
    places: Arc<Semaphore>,
}

impl Quota {
    fn new(what: &'static str, limit: usize) -> Self {
        Self { what, limit, places: Arc::new(Semaphore::new(limit)) }
    }

    pub fn take(&self) -> Result<OwnedSemaphorePermit, Refusal> {
        self.places.clone().try_acquire_owned().map_err(|_| Refusal::too_many(self.what, self.limit))
    }
}
