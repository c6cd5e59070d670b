//! A few connections to one database, and the thread that drives them.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};
use tokio::time::timeout;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use super::address::PostgresAddress;
use crate::core::lock;
use crate::store::StoreError;

/// The most connections of one pool. It opens a further one only while all others are in use.
const CONNECTIONS: usize = 3;
/// How long the server may take to answer a small request.
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
/// A request gets a further second for each this many bytes.
const BYTES_PER_SECOND: u64 = 64 << 10;

/// A thread with a runtime of its own. A transaction that runs there cannot be held open by the user's blocking code.
/// Dropping it ends the thread and its tasks.
pub(crate) struct PoolThread {
    runtime: Handle,
    /// The store's name, for errors.
    store: String,
    _stop: oneshot::Sender<()>,
}

impl PoolThread {
    pub async fn start(store: String) -> Result<Self, StoreError> {
        let (_stop, stopped) = oneshot::channel::<()>();
        let (started, runtime) = oneshot::channel();
        thread::spawn(move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = started.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(stopped);
            }
            Err(error) => drop(started.send(Err(error.to_string()))),
        });
        match runtime.await.unwrap_or_else(|error| Err(error.to_string())) {
            Ok(runtime) => Ok(Self { runtime, store, _stop }),
            Err(reason) => Err(StoreError::Failed { store, reason }),
        }
    }

    /// Runs `work` on the thread. The work goes on even if the caller stops waiting.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, StoreError>> + Send + 'static,
    ) -> Result<T, StoreError> {
        let ended = self.runtime.spawn(work).await;
        ended.unwrap_or_else(|error| Err(StoreError::Failed { store: self.store.clone(), reason: error.to_string() }))
    }
}

/// Lends connections to one database.
pub(crate) struct Pool {
    pub address: PostgresAddress,
    idle: Mutex<Vec<Client>>,
    permits: Semaphore,
}

/// A connection on loan. Dropping it closes it, which rolls back any open transaction, unless it has been
/// [released](Self::release).
pub(crate) struct Connection<'a> {
    pool: &'a Pool,
    pub client: Client,
    _permit: SemaphorePermit<'a>,
}

/// The failure of one request.
pub(crate) struct RequestError {
    /// The server's code for the error, if the server has answered.
    pub code: Option<SqlState>,
    pub error: StoreError,
}

impl From<RequestError> for StoreError {
    fn from(failed: RequestError) -> Self {
        failed.error
    }
}

impl From<StoreError> for RequestError {
    fn from(error: StoreError) -> Self {
        Self { code: None, error }
    }
}

impl Pool {
    pub fn new(address: PostgresAddress) -> Self {
        Self { address, idle: Mutex::default(), permits: Semaphore::new(CONNECTIONS) }
    }

    /// Waits for a connection that is not in use, and opens it if need be.
    pub async fn get(&self) -> Result<Connection<'_>, StoreError> {
        let _permit = self.permits.acquire().await.expect("the semaphore is never closed");
        let idle = {
            let mut idle = lock(&self.idle);
            idle.retain(|client| !client.is_closed());
            idle.pop()
        };
        let client = match idle {
            Some(client) => client,
            None => self.address.connect(None).await?,
        };
        Ok(Connection { pool: self, client, _permit })
    }

    /// Awaits the reply to a request of about that many bytes, and gives up on a server that does not answer.
    pub async fn reply<T>(
        &self,
        bytes: usize,
        request: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, RequestError> {
        let limit = REPLY_TIMEOUT + Duration::from_secs(bytes as u64 / BYTES_PER_SECOND);
        match timeout(limit, request).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(error)) => Err(RequestError { code: error.code().cloned(), error: self.address.classify(&error) }),
            Err(_) => {
                let reason = format!("it has not answered for {} seconds", limit.as_secs());
                Err(StoreError::Unavailable { store: self.address.name(), reason }.into())
            }
        }
    }
}

impl Connection<'_> {
    /// Runs statements that have no parameters, and whose rows are not needed.
    pub async fn execute(&self, sql: &str) -> Result<(), RequestError> {
        self.pool.reply(0, self.client.batch_execute(sql)).await
    }

    /// Returns the connection to its pool. It must have no open transaction, and owe no reply.
    pub fn release(self) {
        lock(&self.pool.idle).push(self.client);
    }
}
