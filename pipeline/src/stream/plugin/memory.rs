//! Plugins within the program.

use std::marker::PhantomData;

use futures_util::FutureExt;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use tokio::sync::mpsc;

use super::{About, Batch, InputPlugin, OutputPlugin, Supply};
use crate::Error;
use crate::records::Value;
use crate::stream::Segment;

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

/// A `Stream`, until it ends.
pub fn from_stream<T: Segment>(segments: impl Stream<Item = T> + Send + 'static) -> impl InputPlugin<Segment = T> {
    FromStream(segments.boxed(), "a stream")
}

/// A channel, until all its senders are dropped.
pub fn from_channel<T: Segment>(mut receiver: mpsc::Receiver<T>) -> impl InputPlugin<Segment = T> {
    FromStream(stream::poll_fn(move |context| receiver.poll_recv(context)).boxed(), "a channel")
}

struct FromStream<T>(BoxStream<'static, T>, &'static str);

impl<T: Segment> InputPlugin for FromStream<T> {
    type Segment = T;

    fn about(&self) -> About {
        About::new(self.1)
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
