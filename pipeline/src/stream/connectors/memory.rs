//! Plugins within the program.

use std::marker::PhantomData;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{Either, select};
use futures_util::stream::{BoxStream, Stream, StreamExt};
use tokio::sync::{SetOnce, mpsc};

use super::assignment::Assignment;
use super::{About, Batch, InputPlugin, OutputPlugin, Supply};
use crate::Error;
use crate::records::Value;
use crate::stream::model::Segment;

/// An iterator that does not block. A resumed run skips as many of its items as were read.
pub fn from_iter<T: Segment>(
    segments: impl IntoIterator<Item = T, IntoIter: Send + 'static>,
) -> impl InputPlugin<Segment = T> {
    FromIter { segments: segments.into_iter(), read: 0 }
}

struct FromIter<I> {
    segments: I,
    read: usize,
}

impl<I: Iterator<Item: Segment> + Send + 'static> InputPlugin for FromIter<I> {
    type Segment = I::Item;

    fn about(&self) -> About {
        About::new("an iterator").stored().resumable()
    }

    async fn open(&mut self, bookmark: Option<Value>) -> Result<(), Error> {
        self.read = bookmark.map_or(Ok(0), |read| read.to())?;
        match self.read.checked_sub(1).map(|last| self.segments.nth(last)) {
            Some(None) => {
                Err(format!("the iterator has fewer than the {} items that were read of it", self.read).into())
            }
            _ => Ok(()),
        }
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

/// A `Stream`, until it ends. A run that is stopped first reads what the stream has ready, so a stream that never waits
/// has to be ended, as with `take_until`.
pub fn from_stream<T: Segment>(segments: impl Stream<Item = T> + Send + 'static) -> impl InputPlugin<Segment = T> {
    FromStream(segments.boxed())
}

/// A channel, until all its senders are dropped. A run that is stopped closes the channel, and reads what is left in it.
pub fn from_channel<T: Segment>(receiver: mpsc::Receiver<T>) -> impl InputPlugin<Segment = T> {
    FromChannel { receiver, stopping: Arc::default(), is_closed_early: false }
}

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
        let before_stop = match select(pin!(self.stopping.wait()), pin!(self.receiver.recv())).await {
            Either::Left(_) => None,
            Either::Right((received, _)) => Some(received),
        };
        let first = match before_stop {
            Some(received) => received,
            None => {
                self.is_closed_early |= !self.receiver.is_closed();
                self.receiver.close();
                self.receiver.recv().await
            }
        };
        let mut has_ended = first.is_none();
        first.into_iter().for_each(|segment| batch.push(segment));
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

/// A channel. The workflow waits while it is full, and fails if its receiver is dropped.
pub fn to_channel<T: Segment>(sender: mpsc::Sender<T>) -> impl OutputPlugin<T> {
    ToChannel(sender)
}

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

/// Counts the segments, and keeps none.
pub fn discard<T: Segment>() -> impl OutputPlugin<T> {
    Discard(PhantomData::<fn(T)>)
}

struct Discard<T>(PhantomData<fn(T)>);

impl<T: Segment> OutputPlugin<T> for Discard<T> {
    fn about(&self) -> About {
        About::new("discard")
    }

    async fn write(&mut self, _: &[T]) -> Result<(), Error> {
        Ok(())
    }
}
