//! A chain of async steps that each add one to the value before, and an async sink, in the ways that services run it.

use std::hint::black_box;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use pipeline::Builder;
use pipeline::prelude::*;

/// The timeout and the deadline, which no call reaches.
pub const LIMIT: Duration = Duration::from_secs(10);

/// The work of a step ends at once.
pub const READY: u8 = 0;
/// The work of a step is pending once, and wakes its task at once.
pub const PENDING_ONCE: u8 = 1;
/// The work of a step waits until the runtime has polled its other tasks and its driver.
pub const YIELDS: u8 = 2;

static SUNK: AtomicU64 = AtomicU64::new(0);

/// A result of that many words, of which the first counts the steps.
#[derive(Clone, Copy)]
pub struct Value<const WORDS: usize>(pub [u64; WORDS]);

/// The work of one step, on both sides.
pub async fn add_one<const WORDS: usize, const WAIT: u8>(number: u64) -> Value<WORDS> {
    if WAIT == PENDING_ONCE {
        let mut was_pending = false;
        std::future::poll_fn(|context| {
            if std::mem::replace(&mut was_pending, true) {
                return std::task::Poll::Ready(());
            }
            context.waker().wake_by_ref();
            std::task::Poll::Pending
        })
        .await;
    } else if WAIT == YIELDS {
        tokio::task::yield_now().await;
    }
    Value([black_box(number) + 1; WORDS])
}

/// The work of the sink, on both sides.
pub fn keep(number: u64) {
    SUNK.fetch_add(black_box(number), Relaxed);
}

#[step]
async fn first<const WORDS: usize, const WAIT: u8>(#[input] number: &u64) -> Result<Value<WORDS>, io::Error> {
    Ok(add_one::<WORDS, WAIT>(*number).await)
}

#[step]
async fn next<const WORDS: usize, const WAIT: u8>(#[current] value: &Value<WORDS>) -> Result<Value<WORDS>, io::Error> {
    Ok(add_one::<WORDS, WAIT>(value.0[0]).await)
}

#[sink]
async fn out<const WORDS: usize>(#[current] value: &Value<WORDS>) {
    keep(value.0[0]);
}

/// The ways in which a service runs its steps.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Path {
    Plain,
    RetryAndTimeout,
    Deadline,
    ConditionAndHandler,
    /// The chain in a `concurrently` group, in which each step still waits for the one before.
    Group,
    /// A group of steps that each take the input, beside `join_all`.
    Overlapping,
    Background,
    /// The plain pipeline, while a `tracing` subscriber is installed.
    Subscriber,
    /// Like `Subscriber`, but the peer's run span has the fields `uid` and `author` too, with fixed values.
    SubscriberSameFields,
}

impl Path {
    pub const ALL: [Self; 9] = [
        Self::Plain,
        Self::RetryAndTimeout,
        Self::Deadline,
        Self::ConditionAndHandler,
        Self::Group,
        Self::Overlapping,
        Self::Background,
        Self::Subscriber,
        Self::SubscriberSameFields,
    ];

    pub fn has_subscriber(self) -> bool {
        matches!(self, Self::Subscriber | Self::SubscriberSameFields)
    }

    /// Builds the pipeline with that many steps.
    pub fn pipeline<const WORDS: usize, const WAIT: u8>(self, steps: usize) -> Pipeline<u64> {
        let first = self.dress(first::<WORDS, WAIT>);
        let others = (1..steps).map(|_| self.dress(next::<WORDS, WAIT>));
        let builder = Pipeline::builder("chain");
        let builder = match self {
            Self::Group => builder.concurrently(|group| others.fold(group.step(first), |group, step| group.step(step))),
            Self::Overlapping => {
                builder.concurrently(|group| (0..steps).fold(group, |group, _| group.step(self::first::<WORDS, WAIT>)))
            }
            _ => others.fold(builder.step(first), Builder::step),
        };
        let builder = match self {
            Self::Background => builder.sink(out::<WORDS>.background()),
            Self::Deadline => builder.sink(out::<WORDS>).deadline(LIMIT),
            _ => builder.sink(out::<WORDS>),
        };
        builder.build().unwrap()
    }

    /// Gives a step the options of this path.
    fn dress<M, C: IntoComponent<M>>(self, step: C) -> pipeline::Component<C::Family, C::Shape, C::Arguments> {
        match self {
            Self::RetryAndTimeout => step.wrap(Timeout::after(LIMIT)).wrap(Retry::attempts(3)),
            Self::ConditionAndHandler => step.when(|context| !context.contains("off")).on_error(Err),
            _ => step.into_component(),
        }
    }
}

/// Runs the pipeline, and returns the count in its last value.
pub async fn run<const WORDS: usize>(pipeline: &Pipeline<u64>, number: u64) -> u64 {
    pipeline.run(number).await.unwrap().results().current::<Value<WORDS>>().unwrap().0[0]
}
