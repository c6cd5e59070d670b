//! Child jobs: a step describes them, and a later step starts them and waits for their results.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::codec::Saved;
use super::waits::{recorder_for, wait_step};
use crate::core::family::Step;
use crate::core::shape::{One, Several};
use crate::core::{ComponentOrigin, Invocation, InvokeAsync, PlanNode, fetch, inline_or_box};
use crate::jobs::client::{JobSpec, NewJob};
use crate::jobs::model::JobError;
use crate::{Call, Component, Error, Many, Parameter, Source, Type};

/// A job that a resumable run will start, and whose result is an `R`. It comes from [`NewJob::into_child`].
#[derive(Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Child<R> {
    spec: JobSpec,
    #[serde(skip)]
    result: PhantomData<fn() -> R>,
}

impl NewJob<'_> {
    /// Turns the job into a step's result, for [`wait_for_child`] or [`wait_for_children`] to start it.
    ///
    /// # Errors
    ///
    /// Returns the mistakes that [`save`](Self::save) would. Returns [`JobError::Invalid`] if the job has an
    /// idempotency key or a debounce key, with which it could stand for a job that is not this run's.
    pub fn into_child<R>(self) -> Result<Child<R>, JobError> {
        let spec = self.spec?;
        if spec.key.is_some() || spec.keys.debounce_key.is_some() {
            let problem = "a child is saved exactly once, and cannot have an idempotency key or a debounce key";
            return Err(JobError::Invalid(problem.into()));
        }
        Ok(Child { spec, result: PhantomData })
    }
}

impl<R> Clone for Child<R> {
    fn clone(&self) -> Self {
        Self { spec: self.spec.clone(), result: PhantomData }
    }
}

impl<R> fmt::Debug for Child<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Child").field(&self.spec.job_type).finish()
    }
}

/// Makes a step that starts the jobs in the run's newest `Vec<Child<R>>`, and waits until all have ended. Its results
/// are the children's, in the same order. The wait frees the worker's slot, and uses no attempt.
///
/// If a child fails, the step fails with a permanent [`JobError::Failed`], from which its handlers may recover. If the
/// parent is cancelled or fails for good, the children that have not ended are cancelled.
///
/// ```
/// use pipeline::jobs::{Child, Job, JobError, Resumable, wait_for_children};
/// use pipeline::prelude::*;
///
/// #[step]
/// fn split(#[input] photos: &Vec<String>, job: &Job) -> Result<Vec<Child<u64>>, JobError> {
///     photos.iter().map(|photo| job.queue().job("resize", photo).attempts(3).into_child()).collect()
/// }
///
/// #[step]
/// fn total(#[current] sizes: All<'_, u64>) -> String {
///     format!("{} bytes", sizes.sum::<u64>())
/// }
///
/// let album = Pipeline::<Vec<String>>::builder("album").step(split).step(wait_for_children::<u64>("resized"));
/// album.step(total).resumable().build()?;
/// # Ok::<(), pipeline::Error>(())
/// ```
#[track_caller]
pub fn wait_for_children<R>(id: impl Into<Cow<'static, str>>) -> Component<Step, Several<R>, ()>
where
    R: Serialize + DeserializeOwned + Any + Send + Sync,
{
    wait_step::<Several<R>>(id.into(), takes::<Vec<Child<R>>>(), ChildrenBody::<R>(PhantomData)).saved()
}

/// Like [`wait_for_children`], for the run's newest `Child<R>`. Its result is that child's.
#[track_caller]
pub fn wait_for_child<R>(id: impl Into<Cow<'static, str>>) -> Component<Step, One<R>, ()>
where
    R: Serialize + DeserializeOwned + Any + Send + Sync,
{
    wait_step::<One<R>>(id.into(), takes::<Child<R>>(), ChildBody::<R>(PhantomData)).saved()
}

/// The name of the parameter through which a step takes the children that it starts.
const CHILDREN_PARAMETER: &str = "children";

/// Returns whether the step is one that starts children.
pub(super) fn starts_children(node: &PlanNode) -> bool {
    let mut parameters = node.spec.signature.parameters.iter();
    node.spec.origin == ComponentOrigin::Wait && parameters.any(|parameter| parameter.name == CHILDREN_PARAMETER)
}

fn takes<T: Any>() -> Vec<Parameter> {
    vec![Parameter::single(CHILDREN_PARAMETER, Source::Current(None), Type::of::<T>())]
}

/// The function of [`wait_for_children`].
struct ChildrenBody<R>(PhantomData<fn() -> R>);

impl<R: DeserializeOwned + Any + Send + Sync> InvokeAsync for ChildrenBody<R> {
    fn invoke<'a>(&'a self, call: &'a Call<'a>) -> Invocation<'a> {
        inline_or_box(async move {
            let results = results_of(call, fetch::required::<Vec<Child<R>>>(call, 0)?).await;
            fetch::deliver::<Several<R>, Error>(call, results.map(Many))
        })
    }
}

/// The function of [`wait_for_child`].
struct ChildBody<R>(PhantomData<fn() -> R>);

impl<R: DeserializeOwned + Any + Send + Sync> InvokeAsync for ChildBody<R> {
    fn invoke<'a>(&'a self, call: &'a Call<'a>) -> Invocation<'a> {
        inline_or_box(async move {
            let results = results_of(call, std::slice::from_ref(fetch::required::<Child<R>>(call, 0)?)).await;
            fetch::deliver::<One<R>, Error>(call, results.map(|mut results| results.remove(0)))
        })
    }
}

async fn results_of<R: DeserializeOwned>(call: &Call<'_>, children: &[Child<R>]) -> Result<Vec<R>, Error> {
    let specs = children.iter().map(|child| &child.spec).collect();
    recorder_for(call, "child jobs")?.results_of_children(call, specs).await
}
