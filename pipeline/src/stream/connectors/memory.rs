//! Plugins that exchange segments with the rest of the program: iterators, streams and channels.

use std::marker::PhantomData;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::stream::{BoxStream, Stream, StreamExt};
use tokio::sync::{SetOnce, mpsc};

use super::about::About;
use super::assignment::Assignment;
use super::batch::Batch;
use super::traits::{InputPlugin, OutputPlugin, Supply};
use crate::Error;
use crate::records::Value;
use crate::stream::model::Segment;

/// Reads the items of an iterator, which must not block. A resumed run skips as many items as had been read.
pub fn from_iter<T: Segment>(
    segments: impl IntoIterator<Item = T, IntoIter: Send + 'static>,
) -> impl InputPlugin<Segment = T> {
    FromIter { segments: segments.into_iter(), read: 0 }
}

/// The plugin that [`from_iter`] returns.
struct FromIter<I> {
    segments: I,
    /// How many items have been taken, which is the bookmark.
    read: usize,
}

impl<I: Iterator<Item: Segment> + Send + 'static> InputPlugin for FromIter<I> {
    type Segment = I::Item;

    fn about(&self) -> About {
        About::new("an iterator").stored().resumable()
    }

    async fn open(&mut self, bookmark: Option<Value>) -> Result<(), Error> {
        self.read = bookmark.map_or(Ok(0), |read| read.to())?;
        if self.read > 0 && self.segments.nth(self.read - 1).is_none() {
            return Err(format!("the iterator has fewer than the {} items that were read of it", self.read).into());
        }
        Ok(())
    }

    async fn read(&mut self, batch: &mut Batch<I::Item>) -> Result<Supply, Error> {
        let room = batch.room();
        batch.extend(self.segments.by_ref().take(room));
        self.read += room - batch.room();
        Ok(if batch.room() > 0 { Supply::Drained } else { Supply::More })
    }

    fn bookmark(&self) -> Value {
        self.read.into()
    }
}

/// Reads a [`Stream`] until it ends. A run that is stopped first reads what the stream has ready, so a stream that
/// never waits has to be ended, as with `take_until`.
pub fn from_stream<T: Segment>(segments: impl Stream<Item = T> + Send + 'static) -> impl InputPlugin<Segment = T> {
    FromStream(segments.boxed())
}

/// Reads a channel until all its senders are dropped. A run that is stopped closes the channel, and reads what is left
/// in it.
pub fn from_channel<T: Segment>(receiver: mpsc::Receiver<T>) -> impl InputPlugin<Segment = T> {
    FromChannel { receiver, stopping: Arc::default(), is_closed_early: false }
}

/// The plugin that [`from_channel`] returns.
struct FromChannel<T> {
    receiver: mpsc::Receiver<T>,
    stopping: Arc<SetOnce<()>>,
    /// Whether a stop closed the channel while it had senders. Its end must then fire no windows.
    is_closed_early: bool,
}

impl<T: Segment> InputPlugin for FromChannel<T> {
    type Segment = T;

    fn about(&self) -> About {
        About::new("a channel")
    }

    fn assign(&mut self, assignment: &Assignment) {
        self.stopping = assignment.stopping.clone();
    }

    async fn read(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        let first = tokio::select! {
            biased;
            _ = self.stopping.wait() => {
                self.is_closed_early |= !self.receiver.is_closed();
                self.receiver.close();
                self.receiver.recv().await
            }
            received = self.receiver.recv() => received,
        };
        let mut has_ended = first.is_none();
        if let Some(segment) = first {
            batch.push(segment);
        }
        while !has_ended && batch.room() > 0 {
            match self.receiver.try_recv() {
                Ok(segment) => batch.push(segment),
                Err(mpsc::error::TryRecvError::Empty) => break,
                Err(mpsc::error::TryRecvError::Disconnected) => has_ended = true,
            }
        }
        Ok(if has_ended && !self.is_closed_early { Supply::Drained } else { Supply::More })
    }
}

/// The plugin that [`from_stream`] returns.
struct FromStream<T>(BoxStream<'static, T>);

impl<T: Segment> InputPlugin for FromStream<T> {
    type Segment = T;

    fn about(&self) -> About {
        About::new("a stream")
    }

    async fn read(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        let mut next = Some(self.0.next().await);
        while let Some(segment) = next {
            let Some(segment) = segment else { return Ok(Supply::Drained) };
            batch.push(segment);
            next = if batch.room() > 0 { tokio::task::unconstrained(self.0.next()).now_or_never() } else { None };
        }
        Ok(Supply::More)
    }
}

/// Sends each segment to a channel. The workflow waits while the channel is full, and fails if its receiver is dropped.
pub fn to_channel<T: Segment>(sender: mpsc::Sender<T>) -> impl OutputPlugin<T> {
    ToChannel(sender)
}

/// The plugin that [`to_channel`] returns.
struct ToChannel<T>(mpsc::Sender<T>);

impl<T: Segment> OutputPlugin<T> for ToChannel<T> {
    fn about(&self) -> About {
        About::new("a channel")
    }

    async fn write(&mut self, segments: &[T]) -> Result<(), Error> {
        for segment in segments {
            self.0.send(segment.clone()).await.map_err(|_| "the channel's receiver has been dropped")?;
        }
        Ok(())
    }
}

/// Drops every segment. The task still counts them.
pub fn discard<T: Segment>() -> impl OutputPlugin<T> {
    Discard(PhantomData::<fn(T)>)
}

/// The plugin that [`discard`] returns.
struct Discard<T>(PhantomData<fn(T)>);

impl<T: Segment> OutputPlugin<T> for Discard<T> {
    fn about(&self) -> About {
        About::new("discard")
    }

    async fn write(&mut self, _: &[T]) -> Result<(), Error> {
        Ok(())
    }
}
