//! Lets a part above the core take over a sink's calls, and make them later or elsewhere. Durable sinks use this.

#![cfg_attr(not(feature = "__queue"), allow(dead_code))]

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::binding::InputAccessor;
use super::body::AsyncBody;
use crate::core::base::AnyValue;
use crate::core::execute::pipeline::PipelineOwner;
use crate::core::results::Error;

/// Takes over the calls of one sink.
pub(crate) trait Handoff: Send + Sync {
    /// Starts the workers that make the calls, which they do by running the pipeline `sink`. `name` is
    /// `PIPELINE/SINK_ID`.
    fn start(
        &self,
        name: String,
        sink: PipelineOwner<HandoffArguments>,
        close_timeout: Duration,
    ) -> Result<HandoffBinding, Error>;

    /// Returns, for each `#[input]` of the sink, the accessor that finds it in the [`HandoffArguments`].
    fn input_accessors(&self) -> Vec<InputAccessor>;

    /// Returns a number that is the same for sinks that store their calls through the same connection.
    fn connection_id(&self) -> usize;

    /// Starts a search of the store for waiting calls of `pipeline` that are for none of these sinks, and warns of
    /// them.
    fn warn_of_stranded_calls(&self, pipeline: &str, sink_ids: &[String]);
}

/// What a started [`Handoff`] gives back to the sink's pipeline.
pub(crate) struct HandoffBinding {
    /// The function that runs call in place of the sink.
    pub stand_in: AsyncBody,
    /// Stops the workers when the pipeline closes.
    pub close: BoxFuture<'static, Result<(), Error>>,
}

/// The input of a pipeline that has one sink and no steps: that sink's arguments.
#[derive(Default)]
pub(crate) struct HandoffArguments {
    /// The value of each `#[input]`.
    pub inputs: Vec<Box<AnyValue>>,
    /// The values of each parameter, which are its results, its payload or its object.
    pub values: Vec<Vec<Box<AnyValue>>>,
}

impl HandoffArguments {
    /// Returns the values of all parameters.
    pub(crate) fn all_values(&self) -> impl Iterator<Item = &AnyValue> {
        self.values.iter().flatten().chain(&self.inputs).map(|value| &**value)
    }
}
