//! The user's callbacks that apply to a whole run rather than to one component.

use std::sync::Arc;

use crate::core::execute::pipeline::PipelineOwner;
use crate::core::execute::run::{Observer, Tags};
use crate::core::results::{Context, Error, Frame, Output, RunError};

/// A user's function of the run's input and context. It returns `None` if the frame's input has another type.
type Resolver<T> = Box<dyn Fn(&Frame, &Context) -> Option<T> + Send + Sync>;

/// A user's function that changes the output before the sinks and the caller see it.
type OutputHook = Box<dyn Fn(&mut Output) + Send + Sync>;

/// A user's function that may recover from a failed run.
type RunHandler = Box<dyn Fn(&RunError) -> Result<(), Error> + Send + Sync>;

/// The user's callbacks for a run as a whole.
#[derive(Default)]
pub(crate) struct Hooks {
    pub author: Option<Resolver<String>>,
    pub tags: Vec<Resolver<Tags>>,
    pub observers: Vec<Arc<dyn Observer>>,
    pub on_output: Vec<OutputHook>,
    pub recoveries: Vec<Recovery>,
}

/// One way to deal with a failed run, from `Builder::on_error` or `Builder::recover_with`.
pub(crate) enum Recovery {
    Handler(RunHandler),
    Pipeline(PipelineOwner<RunError>),
}

impl Hooks {
    pub fn recovery_pipelines(&self) -> impl Iterator<Item = &PipelineOwner<RunError>> {
        self.recoveries.iter().filter_map(|recovery| match recovery {
            Recovery::Pipeline(pipeline) => Some(pipeline),
            Recovery::Handler(_) => None,
        })
    }
}
