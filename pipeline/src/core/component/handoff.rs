//! Lets a part above the core take a sink's calls away, and make them later or elsewhere.
#![cfg_attr(not(feature = "jobs"), allow(dead_code))]

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::AsyncBody;
use crate::Error;
use crate::core::argument::InputAccessor;
use crate::core::results::AnyValue;
use crate::core::run::PipelineOwner;

pub(crate) trait Handoff: Send + Sync {
    /// Starts whatever makes the calls, by running `sink`. `name` is `PIPELINE/SINK_ID`.
    fn engage(
        &self,
        name: String,
        sink: PipelineOwner<HandoffArguments>,
        close_timeout: Duration,
    ) -> Result<HandoffBinding, Error>;

    /// For each `#[input]`, the way to find it among what is given.
    fn lenses(&self) -> Vec<InputAccessor>;

    /// A number that is the same for sinks that store their calls through the same connection.
    fn connection_id(&self) -> usize;

    /// Starts a search of the store for waiting calls of `pipeline` that are for none of these sinks, and warns of them.
    fn warn_of_stranded_calls(&self, pipeline: &str, sink_ids: &[String]);
}

pub(crate) struct HandoffBinding {
    /// What runs call in place of the sink.
    pub stand_in: AsyncBody,
    pub close: BoxFuture<'static, Result<(), Error>>,
}

/// The input of a pipeline that has one sink and no steps: that sink's arguments.
#[derive(Default)]
pub(crate) struct HandoffArguments {
    pub inputs: Vec<Box<AnyValue>>,
    /// By parameter, its results, payload or object.
    pub values: Vec<Vec<Box<AnyValue>>>,
}
