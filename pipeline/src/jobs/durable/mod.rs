//! Sinks whose calls are stored as jobs.

mod arguments;
mod stranded;

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arguments::Restored;
pub use arguments::{Restorable, Storable, StorableArguments};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
pub(super) use stranded::warn_of_stranded_calls_of_handler;

use super::definition::decode;
use super::worker::{Handled, PipelineAttempt, Work};
use super::{Job, JobError, Queue};
use crate::core::family::IsSink;
use crate::core::{
    AsyncBody, Frame, Handoff, HandoffArguments, HandoffBinding, InputAccessor, Invocation, InvokeAsync, JobScope,
    PipelineOwner, millis,
};
use crate::{Backoff, Call, Component, Error, IntoComponent, Outcome, Parameter, PipelineTag};

/// Adds [`durable`](Self::durable) to sinks.
pub trait Durable<M>: IntoComponent<M> {
    /// Makes the sink survive a crash. `run` stores its arguments as a job of the type `PIPELINE/SINK_ID`, and
    /// `build()` starts a worker that makes the calls, also those that an earlier process left.
    ///
    /// A call can be made more than once. Its [`ComponentTag`](crate::ComponentTag) has the same uid each time.
    fn durable(self, queue: &Queue) -> Component<Self::Family, Self::Shape, Self::Arguments>
    where
        Self::Family: IsSink,
        Self::Arguments: StorableArguments,
    {
        self.durable_with(queue, DurableOptions::new())
    }

    /// [`durable`](Self::durable) with other settings.
    fn durable_with(
        self,
        queue: &Queue,
        options: DurableOptions,
    ) -> Component<Self::Family, Self::Shape, Self::Arguments>
    where
        Self::Family: IsSink,
        Self::Arguments: StorableArguments,
    {
        let mut sink = self.into_component();
        let parameters = sink.spec.signature.parameters.clone();
        let handoff =
            DurableSink::<Self::Arguments> { queue: queue.clone(), options, parameters, arguments: PhantomData };
        sink.spec.options.handoff = Some(Arc::new(Arc::new(handoff)));
        sink
    }
}

impl<M, C: IntoComponent<M>> Durable<M> for C {}

/// The settings of a durable sink.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct DurableOptions {
    attempts: u32,
    backoff: Backoff,
    concurrency: usize,
    lease: Duration,
    enqueue_only: bool,
}

impl DurableOptions {
    /// The defaults that each setting names.
    pub fn new() -> Self {
        let backoff = Backoff::exponential(Duration::from_secs(1)).jittered().capped(Duration::from_secs(3600));
        Self { attempts: 20, backoff, concurrency: 16, lease: crate::store::lease::DEFAULT, enqueue_only: false }
    }

    /// How many runs a call gets, each through the sink's wrappers. The default is 20.
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// The wait between them. The default is exponential from 1 second, jittered, and capped at an hour.
    pub fn backoff(self, backoff: Backoff) -> Self {
        Self { backoff, ..self }
    }

    /// How many calls this process makes at a time. The default is 16.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// The worker's [lease](super::StartWorker::lease). The default is 30 seconds.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// Stores the calls, and leaves them to other processes.
    pub fn enqueue_only(self) -> Self {
        Self { enqueue_only: true, ..self }
    }
}

impl Default for DurableOptions {
    fn default() -> Self {
        Self::new()
    }
}

const FORMAT: u32 = 1;

/// What a call of any format has.
#[derive(Deserialize)]
struct Format {
    format: u32,
}

/// The data of a durable sink's job.
#[derive(Serialize, Deserialize)]
struct StoredCall {
    format: u32,
    uid: String,
    run: StoredRun,
    /// By the parameter's name, so that calls outlive a change in the order of parameters.
    arguments: BTreeMap<String, Box<RawValue>>,
}

#[derive(Serialize, Deserialize)]
struct StoredRun {
    pipeline: String,
    uid: String,
    author: String,
    started_at: u64,
}

struct DurableSink<A> {
    queue: Queue,
    options: DurableOptions,
    parameters: Vec<Parameter>,
    arguments: PhantomData<fn(A)>,
}

impl<A: StorableArguments> DurableSink<A> {
    fn store(&self, call: &Call<'_>) -> Result<StoredCall, Error> {
        let mut arguments = BTreeMap::new();
        A::store(call, &self.parameters, 0, &mut arguments)?;
        let tag = call.pipeline_tag();
        let started_at = millis(tag.started_at().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default());
        let run = StoredRun {
            pipeline: tag.pipeline().into(),
            uid: tag.uid().into(),
            author: tag.author().into(),
            started_at,
        };
        let stored = StoredCall { format: FORMAT, uid: call.tag().uid().into(), run, arguments };
        // What does not come back, such as a NaN, must fail now, while there is a caller to tell.
        self.restore(&stored)?;
        Ok(stored)
    }

    fn restore(&self, call: &StoredCall) -> Result<Restored, JobError> {
        let mut restored = Restored::default();
        A::restore(&call.arguments, &self.parameters, 0, &mut restored)?;
        Ok(restored)
    }
}

impl<A: StorableArguments> Handoff for Arc<DurableSink<A>> {
    fn engage(
        &self,
        job_type: String,
        sink: PipelineOwner<HandoffArguments>,
        close_timeout: Duration,
    ) -> Result<HandoffBinding, Error> {
        let DurableOptions { attempts, concurrency, lease, enqueue_only, .. } = self.options;
        self.queue.job(job_type.clone(), &()).attempts(attempts).draft?;
        let caller = Caller { durable: self.clone(), sink, job_type: job_type.as_str().into() };
        let worker = self.queue.process_with(job_type.clone(), concurrency, Arc::new(caller));
        // It leaves the pipeline's `close` the time to record what the worker gives back.
        let worker =
            (!enqueue_only).then(|| worker.lease(lease).close_timeout(close_timeout / 5 * 4).start()).transpose()?;
        let close = Box::pin(async {
            let Some(worker) = worker else { return Ok(()) };
            Ok(worker.close().await?)
        });
        Ok(HandoffBinding { stand_in: AsyncBody::Object(Arc::new(Storer { durable: self.clone(), job_type })), close })
    }

    fn lenses(&self) -> Vec<InputAccessor> {
        A::given_lenses()
    }

    fn connection_id(&self) -> usize {
        Arc::as_ptr(&self.queue.0).addr()
    }

    fn warn_of_stranded_calls(&self, pipeline: &str, sink_ids: &[String]) {
        stranded::warn_of_stranded_calls(&self.queue, pipeline, sink_ids);
    }
}

/// Stands in for the sink in a run.
struct Storer<A> {
    durable: Arc<DurableSink<A>>,
    job_type: String,
}

impl<A: StorableArguments> InvokeAsync for Storer<A> {
    fn invoke<'a>(&'a self, call: &'a Call<'a>) -> Invocation<'a> {
        Box::pin(async {
            let DurableSink { queue, options, .. } = &*self.durable;
            let job = queue.job(&self.job_type, &self.durable.store(call)?);
            job.attempts(options.attempts).backoff(options.backoff).save().await?;
            Ok(Outcome::empty())
        })
    }
}

/// Makes the stored calls.
struct Caller<A> {
    durable: Arc<DurableSink<A>>,
    sink: PipelineOwner<HandoffArguments>,
    job_type: Arc<str>,
}

impl<A: StorableArguments> Work for Caller<A> {
    fn handle<'a>(&'a self, data: &'a RawValue, job: &'a Job, ttl: Option<Duration>) -> BoxFuture<'a, Handled> {
        Box::pin(async move {
            // A later release is being rolled out, and one of its processes can make the call.
            if let Ok(Format { format }) = decode("the stored call", data.get())
                && format > FORMAT
            {
                return Handled::Failed(format!("the call has the newer format {format}").into());
            }
            let call = decode::<StoredCall>("the stored call", data.get());
            let (Restored { given, context }, call) =
                match call.and_then(|call| Ok((self.durable.restore(&call)?, call))) {
                    Ok(restored) => restored,
                    Err(error) => return Handled::Failed(Error::permanent(error)),
                };
            let attempt = PipelineAttempt::start(&self.job_type, job, ttl);
            let result = attempt.run(&self.sink, given, context, |frame, scope| restore_tags(frame, scope, call)).await;
            result.map_or_else(|handled| handled, |_| Handled::Done(None))
        })
    }
}

fn restore_tags(frame: &Frame, scope: JobScope, StoredCall { uid, run, .. }: StoredCall) {
    let started_at = SystemTime::UNIX_EPOCH + Duration::from_millis(run.started_at);
    let tag = PipelineTag::new(run.pipeline.into(), started_at, frame.layout.uids.clone(), None);
    tag.set_author(run.author);
    tag.preset_uid(run.uid);
    frame.enter_job_as(tag, scope);
    frame.tag_of(&frame.layout.places[0], &frame.root).preset_uid(uid);
}
