//! The steps that wait for a time or a signal.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::activity::Wait;
use super::codec::Saved;
use super::record::{object_count, unrecordable};
use super::recorder::RunRecorder;
use crate::core::family::Step;
use crate::core::shape::{Nothing, One, Shape};
use crate::core::{
    AsyncBody, ComponentBody, ComponentOrigin, ComponentSpec, Invocation, InvokeAsync, Plan, Returns, fetch,
    inline_or_box, millis, via,
};
use crate::jobs::model::{Checkpoint, JobError, StepStatus, decode, limits};
use crate::{
    Call, Component, Error, Family, Fault, IntoComponent, Location, Outcome, Parameter, Signature, Source, Type,
};

/// How often a wait looks again at a signal that it cannot decode, which a worker with newer code may be able to.
const RECHECK_INTERVAL: Duration = Duration::from_secs(60);

/// Makes a step that waits for this long. In a resumable run, it frees the worker's slot, uses no attempt, and keeps
/// the time at which it ends through restarts and deploys. Called directly, it sleeps in the caller's task.
#[track_caller]
pub fn sleep(id: impl Into<Cow<'static, str>>, duration: Duration) -> Component<Step, Nothing, ()> {
    wait_step(id.into(), Vec::new(), SleepBody(move |_: &Call<'_>, now: u64| Ok(now + millis(duration))))
}

/// Like [`sleep`], but waits until the time that `time` takes from the run's newest `T`.
///
/// ```
/// # use std::time::SystemTime;
/// # use pipeline::jobs::sleep_until;
/// struct Trial {
///     ends_at: SystemTime,
/// }
///
/// let wait = sleep_until("trial", |trial: &Trial| trial.ends_at);
/// ```
#[track_caller]
pub fn sleep_until<T: Any + Send + Sync>(
    id: impl Into<Cow<'static, str>>,
    time: impl Fn(&T) -> SystemTime + Send + Sync + 'static,
) -> Component<Step, Nothing, ()> {
    let end = move |call: &Call<'_>, _| Ok(epoch_millis(time(fetch::required(call, 0)?)));
    wait_step(id.into(), vec![Parameter::single("time", Source::Current(None), Type::of::<T>())], SleepBody(end))
}

/// Makes a step that waits for the [signal](crate::jobs::Queue::signal) with this name, which is also the step's id.
/// Its result is the signal's value. The wait frees the worker's slot, and uses no attempt.
///
/// Outside a resumable job, the step fails, since nothing could send it a signal.
#[track_caller]
pub fn wait_for<T>(signal: impl Into<Cow<'static, str>>) -> WaitFor<T>
where
    T: Serialize + DeserializeOwned + Any + Send + Sync,
{
    WaitFor { signal: signal.into(), timeout: None, location: Location::caller(), value: PhantomData }
}

/// A step that waits for a signal whose value is a `T`, from [`wait_for`].
#[must_use = "a step does nothing until it is added to a pipeline"]
pub struct WaitFor<T> {
    signal: Cow<'static, str>,
    timeout: Option<Duration>,
    location: Location,
    value: PhantomData<fn() -> T>,
}

impl<T> WaitFor<T> {
    /// Fails the step with a permanent [`Fault::TimedOut`] if no signal has come this long after the wait began. The
    /// step's handlers may recover from that. The default is to wait for ever.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }
}

impl<T> fmt::Debug for WaitFor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WaitFor").field("signal", &self.signal).field("timeout", &self.timeout).finish()
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Any + Send + Sync> IntoComponent<via::Itself> for WaitFor<T> {
    type Family = Step;
    type Shape = One<T>;
    type Arguments = ();

    fn into_component(self) -> Component<Step, One<T>, ()> {
        let location = self.location;
        let mut step = wait_step::<One<T>>(self.signal.clone(), Vec::new(), SignalBody(self));
        step.spec.signature.location = location;
        step.saved()
    }
}

/// Makes the component of a step that waits.
#[track_caller]
pub(super) fn wait_step<S: Shape>(
    id: Cow<'static, str>,
    parameters: Vec<Parameter>,
    body: impl InvokeAsync,
) -> Component<Step, S, ()> {
    let returns = Returns::of::<S>();
    let (products, location) = (returns.products(None), Location::caller());
    let signature = Signature { id: id.clone(), family: Family::Step, is_async: true, parameters, products, location };
    let body = ComponentBody::Async(AsyncBody::Object(Arc::new(body)));
    let mut spec = ComponentSpec::new(signature, body, returns, ComponentOrigin::Wait);
    spec.defaults.id = Some(id);
    Component::from_spec(spec)
}

/// Refuses a job's handler that is not resumable, although a part of it only makes sense in a resumable run.
pub(crate) fn check_waits(handler: &Plan) -> Result<(), JobError> {
    fn find(plan: &Plan) -> Option<String> {
        let wait = plan.steps().iter().find(|node| node.spec.origin == ComponentOrigin::Wait);
        let wait = wait.map(|node| format!("its step `{}` waits", plan.layout.components[node.position].id));
        let resumable = || Some(format!("the pipeline `{}` inside it is resumable", plan.layout.name));
        wait.or_else(|| resumable().filter(|_| plan.resumability.is_resumable))
            .or_else(|| plan.inner_plans().find_map(find))
    }
    match find(handler).filter(|_| !handler.resumability.is_resumable) {
        Some(part) => Err(JobError::Invalid(format!(
            "pipeline `{}` is not resumable, although {part}; add `.resumable()` to its builder",
            handler.layout.name
        ))),
        None => Ok(()),
    }
}

/// Returns the recorder of the call's run, or an error that says that only a resumable job can wait for `what`.
pub(super) fn recorder_for<'a>(call: &Call<'a>, what: impl fmt::Display) -> Result<&'a RunRecorder, Error> {
    RunRecorder::of(call.run).ok_or_else(|| {
        Error::permanent(format!("it waits for {what}, which needs a job; run the pipeline with `queue.process(..)`"))
    })
}

fn epoch_millis(time: SystemTime) -> u64 {
    millis(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}

impl RunRecorder {
    /// Returns the checkpoint of a call's wait, and records that the wait begins if it has not. `end` gives the time at
    /// which a wait ends that began at the given time. Once that is recorded, it never changes.
    pub(super) fn begin_wait(
        &self,
        call: &Call<'_>,
        end: impl FnOnce(u64) -> Result<Option<u64>, Error>,
    ) -> Result<Arc<Checkpoint>, Error> {
        let key = self.key_of(call);
        let saved = self.journal.checkpoint(&key).unwrap_or_default();
        let is_waiting = saved.status == StepStatus::Waiting;
        let started_at = if is_waiting { saved.started_at } else { self.journal.job.store_time() };
        let until = if saved.until.is_some() { saved.until } else { end(started_at)? };
        if is_waiting && until == saved.until {
            return Ok(saved);
        }
        let waiting = self.journal.decide(&key, |checkpoint| {
            checkpoint.status = StepStatus::Waiting;
            checkpoint.object_count = object_count(call);
            (checkpoint.started_at, checkpoint.ended_at) = (started_at, 0);
            (checkpoint.until, checkpoint.error) = (until, None);
        });
        waiting.map_err(unrecordable)
    }

    /// Keeps a call that is being made from going on in this attempt.
    pub(super) async fn wait<T>(&self, call: &Call<'_>, wait: Wait) -> T {
        let _paused = self.journal.activity.pause_work();
        self.journal.activity.wait(Wait { call: self.key_of(call), ..wait }).await
    }
}

/// The function of a step that sleeps. The closure gives the end of a sleep that began at the given time.
struct SleepBody<F>(F);

impl<F: Fn(&Call<'_>, u64) -> Result<u64, Error> + Send + Sync + 'static> InvokeAsync for SleepBody<F> {
    fn invoke<'a>(&'a self, call: &'a Call<'a>) -> Invocation<'a> {
        inline_or_box(async move {
            let Some(recorder) = RunRecorder::of(call.run) else {
                let now = epoch_millis(SystemTime::now());
                tokio::time::sleep(Duration::from_millis(self.0(call, now)?.saturating_sub(now))).await;
                return Ok(Outcome::empty());
            };
            let begun = recorder.begin_wait(call, |started_at| self.0(call, started_at).map(Some))?;
            let until = begun.until;
            let is_woken = recorder.journal.inbox.woken.contains(&(recorder.key_of(call), begun.started_at));
            if until > Some(recorder.journal.job.store_time()) && !is_woken {
                let reason = format!("the end of the sleep `{}`", call.id());
                return recorder.wait(call, Wait { reason, until, ..Wait::default() }).await;
            }
            Ok(Outcome::empty())
        })
    }
}

/// The function of a step that waits for a signal.
struct SignalBody<T>(WaitFor<T>);

impl<T: DeserializeOwned + Any + Send + Sync> SignalBody<T> {
    async fn receive(&self, call: &Call<'_>) -> Result<T, Error> {
        let WaitFor { signal: name, timeout, .. } = &self.0;
        let mut reason = format!("the signal `{name}`");
        let recorder = recorder_for(call, &reason)?;
        limits::check_name("a signal's name", name).map_err(Error::permanent)?;
        let saved = recorder.begin_wait(call, |started_at| Ok(timeout.map(|timeout| started_at + millis(timeout))))?;
        let deadline = saved.until.filter(|_| timeout.is_some());

        let journal = &recorder.journal;
        // The former ids of a step that is named after its signal are that signal's former names.
        let former_names = if call.id() == name { &call.node.spec.options.resume.former_ids[..] } else { &[] };
        let mut until = deadline;
        for signal in journal.inbox.signals.values().skip(saved.ignored_signals) {
            let has_name = signal.name == *name || former_names.iter().any(|former| *former == signal.name);
            if !has_name || deadline.is_some_and(|deadline| signal.received_at >= deadline) {
                continue;
            }
            match decode("its last value", signal.value.get()) {
                Ok(value) => return Ok(value),
                Err(error) => {
                    reason = format!("the signal `{name}` ({error})");
                    let recheck_at = journal.job.store_time() + millis(RECHECK_INTERVAL);
                    until = Some(deadline.unwrap_or(u64::MAX).min(recheck_at));
                }
            }
        }
        // The attempt knows only the signals that had come when it claimed the job.
        if deadline.is_some_and(|deadline| journal.job.claim().claimed_at.0 >= deadline) {
            return Err(Error::permanent(Fault::TimedOut { after: timeout.unwrap_or_default() }));
        }
        recorder.wait(call, Wait { reason, until, wake_after: u32::MAX, ..Wait::default() }).await
    }
}

impl<T: DeserializeOwned + Any + Send + Sync> InvokeAsync for SignalBody<T> {
    fn invoke<'a>(&'a self, call: &'a Call<'a>) -> Invocation<'a> {
        inline_or_box(async move { fetch::deliver::<One<T>, Error>(call, self.receive(call).await) })
    }
}
