//! Object-safe forms of the plugin traits, so that the runtime can box any plugin.

use futures_util::future::BoxFuture;

use super::assignment::Assignment;
use super::batch::Batch;
use super::traits::{InputPlugin, OutputPlugin, Start, Supply};
use crate::Error;
use crate::records::Value;
use crate::stream::model::Segment;

/// An [`InputPlugin`] whose futures are boxed.
pub(crate) trait DynInput<T>: Send {
    fn assign(&mut self, assignment: &Assignment);
    fn verify<'a>(&'a mut self, bookmark: &'a Value) -> BoxFuture<'a, Result<(), Error>>;
    fn open(&mut self, bookmark: Option<Value>) -> BoxFuture<'_, Result<(), Error>>;
    fn read<'a>(&'a mut self, batch: &'a mut Batch<T>) -> BoxFuture<'a, Result<Supply, Error>>;
    fn bookmark(&self) -> Value;
    fn close(&mut self) -> BoxFuture<'_, Result<(), Error>>;
}

impl<P: InputPlugin> DynInput<P::Segment> for P {
    fn assign(&mut self, assignment: &Assignment) {
        InputPlugin::assign(self, assignment)
    }

    fn verify<'a>(&'a mut self, bookmark: &'a Value) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(InputPlugin::verify(self, bookmark))
    }

    fn open(&mut self, bookmark: Option<Value>) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(InputPlugin::open(self, bookmark))
    }

    fn read<'a>(&'a mut self, batch: &'a mut Batch<P::Segment>) -> BoxFuture<'a, Result<Supply, Error>> {
        Box::pin(InputPlugin::read(self, batch))
    }

    fn bookmark(&self) -> Value {
        InputPlugin::bookmark(self)
    }

    fn close(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(InputPlugin::close(self))
    }
}

/// An [`OutputPlugin`] whose futures are boxed.
pub(crate) trait DynOutput<T>: Send {
    fn assign(&mut self, assignment: &Assignment);
    fn open(&mut self, start: Start) -> BoxFuture<'_, Result<(), Error>>;
    fn write<'a>(&'a mut self, segments: &'a [T]) -> BoxFuture<'a, Result<(), Error>>;
    fn checkpoint(&mut self) -> BoxFuture<'_, Result<Value, Error>>;
}

impl<T: Segment, P: OutputPlugin<T>> DynOutput<T> for P {
    fn assign(&mut self, assignment: &Assignment) {
        OutputPlugin::assign(self, assignment)
    }

    fn open(&mut self, start: Start) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(OutputPlugin::open(self, start))
    }

    fn write<'a>(&'a mut self, segments: &'a [T]) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(OutputPlugin::write(self, segments))
    }

    fn checkpoint(&mut self) -> BoxFuture<'_, Result<Value, Error>> {
        Box::pin(OutputPlugin::checkpoint(self))
    }
}
