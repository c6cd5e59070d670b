//! The traits that input and output plugins implement.

use super::about::About;
use super::assignment::Assignment;
use super::batch::Batch;
use crate::Error;
use crate::records::Value;
use crate::stream::model::Segment;

/// A source of segments.
pub trait InputPlugin: Send + 'static {
    /// The type of the segments that the input reads.
    type Segment: Segment;

    /// Describes the input to the workflow.
    fn about(&self) -> About;

    /// Tells the input which partition to read, before it is verified or opened. By default it does nothing.
    fn assign(&mut self, _assignment: &Assignment) {}

    /// Checks that the source still holds what was read up to the [bookmark](Self::bookmark). A resumed run calls this
    /// even if the input had been drained. By default it accepts any bookmark.
    ///
    /// # Errors
    ///
    /// Return an error if the source has changed. The run then fails.
    fn verify(&mut self, _bookmark: &Value) -> impl Future<Output = Result<(), Error>> + Send {
        async { Ok(()) }
    }

    /// Gets ready to read from the start, or from after a [bookmark](Self::bookmark). By default it does nothing.
    ///
    /// # Errors
    ///
    /// Return an error if the source cannot be opened. The run then fails.
    fn open(&mut self, _bookmark: Option<Value>) -> impl Future<Output = Result<(), Error>> + Send {
        async { Ok(()) }
    }

    /// Waits for a segment, and adds what is at hand, up to the batch's room. It is cancelled when the run stops.
    ///
    /// A live input that can neither resume nor have its segments [consumed](About::consumed) is drained first: it is
    /// read until it gives an empty batch, or has kept the run waiting for a quarter of a second in all.
    ///
    /// # Errors
    ///
    /// Return an error if the source cannot be read. For a single bad record, use [`Batch::reject`] instead.
    fn read(&mut self, batch: &mut Batch<Self::Segment>) -> impl Future<Output = Result<Supply, Error>> + Send;

    /// Returns how far the input has read, which a checkpoint saves for [`Self::open`]. The default is null.
    fn bookmark(&self) -> Value {
        Value::Null
    }

    /// Finishes what [acknowledgements](Batch::on_acknowledged) have started. A run that does not fail waits for this.
    /// By default it does nothing.
    ///
    /// # Errors
    ///
    /// Return an error if that work has failed.
    fn close(&mut self) -> impl Future<Output = Result<(), Error>> + Send {
        async { Ok(()) }
    }
}

/// Whether an input may have more segments after a read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Supply {
    /// The input may have more, and is read again.
    More,
    /// The input has ended.
    Drained,
}

/// A destination for segments.
pub trait OutputPlugin<T>: Send + 'static {
    /// Describes the output to the workflow.
    fn about(&self) -> About;

    /// Tells the output of its run, before it is opened. By default it does nothing.
    fn assign(&mut self, _assignment: &Assignment) {}

    /// Gets ready to write. All inputs are open by then. By default it does nothing.
    ///
    /// # Errors
    ///
    /// Return an error if the destination cannot be opened. The run then fails.
    fn open(&mut self, _start: Start) -> impl Future<Output = Result<(), Error>> + Send {
        async { Ok(()) }
    }

    /// Writes segments, which count as written once this returns.
    ///
    /// # Errors
    ///
    /// Return an error if not all were written. If the task restarts after that, the output gets the same segments
    /// again.
    fn write(&mut self, segments: &[T]) -> impl Future<Output = Result<(), Error>> + Send;

    /// Makes what has been written durable, and returns the bookmark that a resumed run gets in [`Start::Resume`]. By
    /// default it returns null.
    ///
    /// # Errors
    ///
    /// Return an error if the writes cannot be made durable. The checkpoint is then not saved.
    fn checkpoint(&mut self) -> impl Future<Output = Result<Value, Error>> + Send {
        async { Ok(Value::Null) }
    }
}

/// How a run starts, for an output.
#[derive(Debug, Clone, PartialEq)]
pub enum Start {
    /// The run starts from the beginning.
    Afresh,
    /// The run resumes from a checkpoint, at which the output returned this bookmark. The segments that the output
    /// wrote after that will come again.
    Resume(Value),
    /// The output should append to what it already holds. Either the checkpoint was taken before the workflow had this
    /// output, or there is no checkpoint and an input that leads to the output cannot be read again.
    Added,
}
