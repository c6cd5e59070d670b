//! Durable sinks: sinks whose calls are stored as jobs, so that they survive a crash.
//!
//! [`Durable::durable`] attaches a [`DurableSink`] to a sink, with its [`DurableOptions`]. When the pipeline is built,
//! that replaces the sink with a stand-in and starts a worker. In each run the stand-in encodes the sink's
//! [`arguments`] and saves them as a job. The worker decodes them again and calls the real sink.

mod arguments;
mod options;
mod sink;

use std::sync::Arc;

pub use arguments::{Restorable, Storable, StorableArguments};
pub use options::DurableOptions;
use sink::DurableSink;

use crate::core::family::IsSink;
use crate::jobs::client::Queue;
use crate::{Component, IntoComponent};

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

    /// Like [`durable`](Self::durable), with other settings than the defaults.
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
        let handoff = DurableSink::<Self::Arguments>::new(queue.clone(), options, parameters);
        sink.spec.options.handoff = Some(Arc::new(Arc::new(handoff)));
        sink
    }
}

impl<M, C: IntoComponent<M>> Durable<M> for C {}
