//! The state that all requests share.

use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, pending};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::task::JoinSet;

use super::access::Access;
use super::error::ApiError;
use super::limits;
use super::recording::{EventBus, RecordedPipeline, RevealedTypes, Throughput, follow_job_events};
use super::transfer::MemoryBudget;
use crate::jobs::Queue;
use crate::query::Operators;
use crate::stream::Monitor;

/// The extractor through which a handler gets the [`AppState`].
pub(super) type SharedState = axum::extract::State<Arc<AppState>>;

/// What a dashboard shows, its settings, and the limits that its requests count against.
pub(super) struct AppState {
    pub access: Access,
    pub is_read_only: bool,
    pub queue: Option<Queue>,
    pub pipelines: Vec<RecordedPipeline>,
    /// The name and the monitor of each workflow.
    pub workflows: Vec<(String, Monitor)>,
    pub revealed_types: Arc<RevealedTypes>,
    /// The operators that live queries can use.
    pub operators: Operators,
    pub event_bus: EventBus,
    pub throughput: Arc<Throughput>,
    /// Completes when the dashboard should shut down.
    pub shutdown: Shared<BoxFuture<'static, ()>>,
    pub upload_budget: MemoryBudget,
    pub response_budget: Arc<MemoryBudget>,
    job_requests: Semaphore,
    pub scrapes: Semaphore,
    pub searches: RequestLimit,
    pub subscribers: RequestLimit,
    pub queries: RequestLimit,
    /// The task that follows the queue's events. A `JoinSet` aborts it when the state is dropped.
    job_event_task: OnceLock<JoinSet<()>>,
}

impl AppState {
    pub fn new(access: Access) -> Self {
        Self {
            access,
            is_read_only: false,
            queue: None,
            pipelines: Vec::new(),
            workflows: Vec::new(),
            revealed_types: Arc::default(),
            operators: Operators::default(),
            event_bus: EventBus::default(),
            throughput: Arc::default(),
            shutdown: pending().boxed().shared(),
            upload_budget: MemoryBudget::default(),
            response_budget: Arc::default(),
            job_requests: Semaphore::new(limits::REQUESTS),
            scrapes: Semaphore::new(limits::SCRAPES),
            searches: RequestLimit::new("searches", limits::SEARCHES),
            subscribers: RequestLimit::new("subscribers", limits::SUBSCRIBERS),
            queries: RequestLimit::new("live queries", limits::QUERIES),
            job_event_task: OnceLock::new(),
        }
    }

    /// Returns the job queue, or a 404 if the dashboard has none.
    pub fn queue(&self) -> Result<&Queue, ApiError> {
        self.queue.as_ref().ok_or_else(|| ApiError::not_found("this dashboard has no job queue"))
    }

    /// Waits for a permit to work on a request about jobs. The holder of a permit must never wait for a client.
    pub async fn job_permit(&self) -> Option<SemaphorePermit<'_>> {
        self.job_requests.acquire().await.ok()
    }

    /// Starts the task that follows the queue's events, unless it runs already.
    ///
    /// A router can be built outside a runtime, where this does nothing. Each request therefore calls it again.
    pub fn ensure_job_event_task(&self) {
        if let Some(queue) = &self.queue
            && tokio::runtime::Handle::try_current().is_ok()
        {
            self.job_event_task.get_or_init(|| {
                let mut task = JoinSet::new();
                task.spawn(follow_job_events(queue.clone(), self.throughput.clone(), self.event_bus.clone()));
                task
            });
        }
    }
}

/// Limits how many requests of one kind are open at once. Further requests are refused, and do not wait.
pub(super) struct RequestLimit {
    /// What the error calls these requests, in the plural.
    name: &'static str,
    limit: usize,
    permits: Arc<Semaphore>,
}

impl RequestLimit {
    fn new(name: &'static str, limit: usize) -> Self {
        Self { name, limit, permits: Arc::new(Semaphore::new(limit)) }
    }

    /// Returns a permit to hold while the request is open, or a 429 if none is left.
    pub fn try_acquire(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        self.permits.clone().try_acquire_owned().map_err(|_| ApiError::too_many_requests(self.name, self.limit))
    }
}
