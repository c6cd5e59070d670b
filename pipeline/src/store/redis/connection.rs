//! One multiplexed connection to one node, over a socket whose progress we can watch.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{AsyncConnectionConfig, Cmd, Pipeline, RedisConnectionInfo, RedisError, RedisFuture, RedisResult, Value};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::task::AbortHandle;

use super::address::{Address, Node, Role};
use super::silence::{Activity, Allowance, WatchedSocket};
use super::tls;

/// The time for reaching a node, the TLS handshake and logging in.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// Clones share the socket, which is closed with the last of them.
#[derive(Clone)]
pub(super) struct Connection {
    multiplexed: MultiplexedConnection,
    shared: Arc<Shared>,
}

struct Shared {
    activity: Arc<Activity>,
    /// The task that reads and writes the socket.
    driver: AbortHandle,
    peer: SocketAddr,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Connection {
    pub async fn open(address: &Address, node: &Node, role: Role) -> RedisResult<Self> {
        // The future is boxed because its TLS state would otherwise be part of every request's future.
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, Box::pin(Self::connect(address, node, role)));
        let timed_out = |_| io::Error::new(io::ErrorKind::TimedOut, "the attempt to connect timed out");
        let mut connection = connecting.await.map_err(timed_out)??;
        // The redis crate can select a database too, but it drops the code of an error, and `BUSY` is one that passes.
        if role == Role::Server && address.database != 0 {
            redis::cmd("SELECT").arg(address.database).exec_async(&mut connection).await?;
        }
        Ok(connection)
    }

    async fn connect(address: &Address, node: &Node, role: Role) -> RedisResult<Self> {
        let (login, activity) = (address.login(role), Activity::new());
        let Some(tls) = &address.tls else {
            let (socket, peer) = dial(node, &activity).await?;
            return Self::log_in(socket, &login, activity, peer).await;
        };
        let connector = tls.connector().await;
        let mut refusal = RedisError::from((redis::ErrorKind::InvalidClientConfig, "TLS cannot verify such a host"));
        for name in tls.names(node, &address.nodes) {
            let (socket, peer) = dial(node, &activity).await?;
            match connector.connect(name, socket).await.map_err(RedisError::from) {
                Ok(stream) => return Self::log_in(stream, &login, activity, peer).await,
                Err(error) if tls::is_wrong_name(&error) => refusal = error,
                Err(error) => return Err(error),
            }
        }
        Err(refusal)
    }

    async fn log_in(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        login: &RedisConnectionInfo,
        activity: Arc<Activity>,
        peer: SocketAddr,
    ) -> RedisResult<Self> {
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let (multiplexed, driver) = MultiplexedConnection::new_with_config(login, stream, config).await?;
        let driver = tokio::spawn(driver).abort_handle();
        Ok(Self { multiplexed, shared: Arc::new(Shared { activity, driver, peer }) })
    }

    pub fn peer(&self) -> SocketAddr {
        self.shared.peer
    }

    /// Closes the socket for all clones, which fails the requests that wait for a reply.
    pub fn close(&self) {
        self.shared.driver.abort();
    }
}

impl Shared {
    async fn await_reply<T>(
        &self,
        allowance: Allowance,
        reply: impl Future<Output = RedisResult<T>>,
    ) -> RedisResult<T> {
        // After a timeout, requests that are still queued must not reach the server later than their retries.
        self.activity.watch(allowance, reply).await.inspect_err(|_| self.driver.abort())?
    }
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(self.shared.await_reply(Allowance::of([command]), self.multiplexed.send_packed_command(command)))
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        Box::pin(async move {
            let replies = self.multiplexed.send_packed_commands(commands, offset, count);
            let replies = self.shared.await_reply(Allowance::of(commands.cmd_iter()), replies).await?;
            match replies.last() {
                // The redis crate would drop an error of `EXEC` itself, such as a redirection.
                Some(Value::ServerError(error)) if commands.is_transaction() => Err(error.clone().into()),
                _ => Ok(replies),
            }
        })
    }

    fn get_db(&self) -> i64 {
        self.multiplexed.get_db()
    }
}

/// Tries all of a host's addresses at once, so that one that hangs holds nothing up.
async fn dial((host, port): &Node, activity: &Arc<Activity>) -> io::Result<(WatchedSocket, SocketAddr)> {
    let peers = lookup_host((host.as_str(), *port)).await?;
    let attempts = Vec::from_iter(peers.map(|peer| Box::pin(TcpStream::connect(peer))));
    if attempts.is_empty() {
        return Err(io::Error::new(io::ErrorKind::NotFound, format!("the host {host} has no address")));
    }
    let (socket, _) = select_ok(attempts).await?;
    socket.set_nodelay(true)?;
    let peer = socket.peer_addr()?;
    Ok((WatchedSocket::new(socket, activity.clone()), peer))
}
