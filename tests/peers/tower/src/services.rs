//! The work of a [chain](crate::chain) as boxed tower services, which are called one after another.

use std::future::{Ready, ready};
use std::sync::Arc;

use futures_util::future::join_all;
use tokio::sync::Semaphore;
use tower::util::BoxCloneService;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt, service_fn};
use tracing::Instrument;

use crate::chain::{LIMIT, Path, Value, add_one, keep};

type Boxed<const WORDS: usize> = BoxCloneService<u64, Value<WORDS>, BoxError>;

/// Retries a failed call as often as it has retries left.
#[derive(Clone)]
struct Retries(u8);

impl<T> tower::retry::Policy<u64, T, BoxError> for Retries {
    type Future = Ready<()>;

    fn retry(&mut self, _: &mut u64, result: &mut Result<T, BoxError>) -> Option<Ready<()>> {
        self.0 = self.0.checked_sub(1).filter(|_| result.is_err())?;
        Some(ready(()))
    }

    fn clone_request(&mut self, request: &u64) -> Option<u64> {
        Some(*request)
    }
}

/// The services that do the work of one path.
pub struct Services<const WORDS: usize> {
    steps: Vec<Boxed<WORDS>>,
    sink: BoxCloneService<u64, u64, BoxError>,
    background_places: Arc<Semaphore>,
}

impl<const WORDS: usize> Services<WORDS> {
    pub fn new<const WAIT: u8>(path: Path, steps: usize) -> Self {
        let leaf = service_fn(|number| async move { Ok::<_, BoxError>(add_one::<WORDS, WAIT>(number).await) });
        let step = match path {
            Path::RetryAndTimeout => Boxed::new(ServiceBuilder::new().retry(Retries(2)).timeout(LIMIT).service(leaf)),
            _ => Boxed::new(leaf),
        };
        let sink = BoxCloneService::new(service_fn(|number| async move {
            keep(number);
            Ok(number)
        }));
        Self { steps: vec![step; steps], sink, background_places: Arc::new(Semaphore::new(1024)) }
    }

    /// Calls the steps and the sink.
    pub async fn run(&mut self, number: u64) -> u64 {
        let number = self.call_steps(number).await;
        self.sink.ready().await.unwrap().call(number).await.unwrap()
    }

    /// Calls all steps on the input at once, and then the sink.
    pub async fn run_overlapping(&mut self, number: u64) -> u64 {
        let calls = self.steps.iter_mut().map(async |step| step.ready().await.unwrap().call(number).await.unwrap());
        let newest = join_all(calls).await.last().unwrap().0[0];
        self.sink.ready().await.unwrap().call(newest).await.unwrap()
    }

    pub async fn run_with_deadline(&mut self, number: u64) -> u64 {
        tokio::time::timeout(LIMIT, self.run(number)).await.unwrap()
    }

    /// Calls the steps, and spawns the sink once there is room for it.
    pub async fn run_with_background_sink(&mut self, number: u64) -> u64 {
        let number = self.call_steps(number).await;
        let place = self.background_places.clone().acquire_owned().await.unwrap();
        tokio::spawn(async move {
            keep(number);
            drop(place);
        });
        number
    }

    /// Calls the steps and the sink, each in a span inside that of the run.
    pub async fn run_in_spans(&mut self, path: Path, mut number: u64) -> u64 {
        let run = async {
            for step in &mut self.steps {
                let call = step.ready().await.unwrap().call(number);
                number = call.instrument(tracing::info_span!("step", id = "next")).await.unwrap().0[0];
            }
            let call = self.sink.ready().await.unwrap().call(number);
            call.instrument(tracing::info_span!("sink", id = "out")).await.unwrap()
        };
        let span = if path == Path::SubscriberSameFields {
            tracing::info_span!(
                "run",
                pipeline = "chain",
                uid = "01940000-0000-7000-8000-000000000000",
                author = "chain"
            )
        } else {
            tracing::info_span!("run", pipeline = "chain")
        };
        run.instrument(span).await
    }

    #[inline(always)]
    async fn call_steps(&mut self, mut number: u64) -> u64 {
        for step in &mut self.steps {
            number = step.ready().await.unwrap().call(number).await.unwrap().0[0];
        }
        number
    }
}
