//! The two halves of a durable sink: the stand-in that saves each call as a job, and the handler that makes the call.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::arguments::{RestoredArguments, StorableArguments};
use super::options::{DEFAULT_CONCURRENCY, DurableOptions};
use crate::core::{
    AsyncBody, Frame, Handoff, HandoffArguments, HandoffBinding, InputAccessor, Invocation, InvokeAsync, JobScope,
    PipelineOwner, inline_or_box, millis,
};
use crate::jobs::client::{Job, Queue, warn_of_stranded_calls};
use crate::jobs::model::{JobError, StoredArguments, StoredCall, StoredRun, decode};
use crate::jobs::worker::{DynHandler, HandlerOutcome, PipelineAttempt, UndoCounts};
use crate::{Call, Error, Outcome, Parameter, PipelineTag};

/// The field that a stored call of any format has.
#[derive(Deserialize)]
struct CallVersion {
    format: u32,
}

/// What both halves share. `A` is the list of the sink's parameter types.
pub(super) struct DurableSink<A> {
    queue: Queue,
    options: DurableOptions,
    parameters: Vec<Parameter>,
    arguments: PhantomData<fn(A)>,
}

impl<A: StorableArguments> DurableSink<A> {
    pub fn new(queue: Queue, options: DurableOptions, parameters: Vec<Parameter>) -> Self {
        Self { queue, options, parameters, arguments: PhantomData }
    }

    /// Encodes a call's arguments and tags.
    fn store(&self, call: &Call<'_>) -> Result<StoredCall, Error> {
        let mut arguments = StoredArguments::new();
        A::store(call, &self.parameters, 0, &mut arguments)?;
        let tag = call.pipeline_tag();
        let started_at = millis(tag.started_at().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default());
        let run = StoredRun {
            pipeline: tag.pipeline().into(),
            uid: tag.uid().into(),
            author: tag.author().into(),
            started_at,
        };
        let stored = StoredCall { format: StoredCall::FORMAT, uid: call.tag().uid().into(), run, arguments };
        // What does not come back, such as a NaN, must fail now, while there is a caller to tell.
        self.restore(&stored)?;
        Ok(stored)
    }

    /// Decodes a stored call's arguments.
    fn restore(&self, call: &StoredCall) -> Result<RestoredArguments, JobError> {
        let mut restored = RestoredArguments::default();
        A::restore(&call.arguments, &self.parameters, 0, &mut restored)?;
        Ok(restored)
    }
}

impl<A: StorableArguments> Handoff for Arc<DurableSink<A>> {
    fn start(
        &self,
        job_type: String,
        sink: PipelineOwner<HandoffArguments>,
        close_timeout: Duration,
    ) -> Result<HandoffBinding, Error> {
        let DurableOptions { attempts, concurrency, lease, enqueue_only, .. } = self.options;
        // Building a job checks the type's name and the number of attempts before any run does.
        self.queue.job(job_type.clone(), &()).attempts(attempts).spec?;
        // Each member of a batch is a job, and takes a slot.
        let batch_size = sink
            .plan()
            .sinks()
            .iter()
            .filter(|node| node.batcher.is_some())
            .map(|node| node.spec.options.batch.size())
            .max();
        let concurrency = concurrency.unwrap_or(DEFAULT_CONCURRENCY.max(batch_size.unwrap_or(0)));
        let call_handler = CallHandler { durable: self.clone(), sink, job_type: job_type.as_str().into() };
        let worker = self.queue.process_erased(job_type.clone(), concurrency, Arc::new(call_handler));
        let worker = if enqueue_only {
            None
        } else {
            // The shorter timeout leaves the pipeline's `close` the time to record what the worker gives back.
            Some(worker.lease(lease).close_timeout(close_timeout / 5 * 4).start()?)
        };
        let close = Box::pin(async {
            let Some(worker) = worker else { return Ok(()) };
            Ok(worker.close().await?)
        });
        Ok(HandoffBinding {
            stand_in: AsyncBody::Object(Arc::new(CallSaver { durable: self.clone(), job_type })),
            close,
        })
    }

    fn input_accessors(&self) -> Vec<InputAccessor> {
        A::input_accessors()
    }

    fn connection_id(&self) -> usize {
        Arc::as_ptr(&self.queue.0).addr()
    }

    fn warn_of_stranded_calls(&self, pipeline: &str, sink_ids: &[String]) {
        warn_of_stranded_calls(&self.queue, pipeline, sink_ids);
    }
}

/// Stands in for the sink in a run, and saves the call as a job.
struct CallSaver<A> {
    durable: Arc<DurableSink<A>>,
    job_type: String,
}

impl<A: StorableArguments> InvokeAsync for CallSaver<A> {
    fn invoke<'a>(&'a self, call: &'a Call<'a>) -> Invocation<'a> {
        inline_or_box(async {
            let DurableSink { queue, options, .. } = &*self.durable;
            let job = queue.job(&self.job_type, &self.durable.store(call)?);
            job.attempts(options.attempts).backoff(options.backoff).save().await?;
            Ok(Outcome::empty())
        })
    }
}

/// The job handler that makes the stored calls, by running a pipeline that has only the real sink.
struct CallHandler<A> {
    durable: Arc<DurableSink<A>>,
    sink: PipelineOwner<HandoffArguments>,
    job_type: Arc<str>,
}

impl<A: StorableArguments> CallHandler<A> {
    fn decode_call(&self, data: &RawValue) -> Result<(StoredCall, RestoredArguments), JobError> {
        let call = decode("the stored call", data.get())?;
        let restored = self.durable.restore(&call)?;
        Ok((call, restored))
    }
}

impl<A: StorableArguments> DynHandler for CallHandler<A> {
    fn stop_waiting(&self) {
        self.sink.plan().flush_batches();
    }

    fn handle<'a>(&'a self, data: &'a RawValue, job: &'a Job, ttl: Option<Duration>) -> BoxFuture<'a, HandlerOutcome> {
        Box::pin(async move {
            // A later release is being rolled out, and one of its processes can make the call.
            if let Ok(CallVersion { format }) = decode("the stored call", data.get())
                && format > StoredCall::FORMAT
            {
                return HandlerOutcome::Failed(format!("the call has the newer format {format}").into());
            }
            let (call, restored) = match self.decode_call(data) {
                Ok(decoded) => decoded,
                Err(error) => return HandlerOutcome::Failed(Error::permanent(error)),
            };
            let attempt = PipelineAttempt::start(&self.job_type, job, ttl, UndoCounts::default());
            let enter_job = |frame: &Frame, scope| restore_tags(frame, scope, call);
            attempt.run(&self.sink, restored.handoff, restored.context, enter_job, |_| HandlerOutcome::Done(None)).await
        })
    }
}

/// Gives the sink's run the tags of the run that stored the call, so that the sink sees the same uids each time.
fn restore_tags(frame: &Frame, scope: JobScope, call: StoredCall) {
    let StoredCall { uid, run, .. } = call;
    let started_at = SystemTime::UNIX_EPOCH + Duration::from_millis(run.started_at);
    let tag = PipelineTag::new(run.pipeline.into(), started_at, frame.layout.uids.clone(), None);
    tag.set_author(run.author);
    tag.preset_uid(run.uid);
    frame.enter_job_as(tag, scope);
    frame.tag_of(&frame.layout.components[0], frame.root()).preset_uid(uid);
}
