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

use super::address::{NodeRole, RedisAddress};
use super::node::HostPort;
use super::silence::{SilenceAllowance, SocketActivity, WatchedSocket};
use super::tls;

/// The time for reaching a node, the TLS handshake and logging in.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// A connection to one node. Clones share the socket, which is closed with the last of them.
#[derive(Clone)]
pub(super) struct Connection {
    multiplexed: MultiplexedConnection,
    shared: Arc<SharedSocket>,
}

/// What the clones of a [`Connection`] share.
struct SharedSocket {
    activity: Arc<SocketActivity>,
    /// The task that reads and writes the socket.
    driver: AbortHandle,
    peer: SocketAddr,
}

impl Drop for SharedSocket {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Connection {
    /// Connects to the node, logs in, and selects the database.
    pub async fn open(address: &RedisAddress, node: &HostPort, role: NodeRole) -> RedisResult<Self> {
        // The future is boxed because its TLS state would otherwise be part of every request's future.
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, Box::pin(Self::connect(address, node, role)));
        let timed_out = |_| io::Error::new(io::ErrorKind::TimedOut, "the attempt to connect timed out");
        let mut connection = connecting.await.map_err(timed_out)??;
        // The redis crate can select a database too, but it drops the code of an error. That code is needed to tell
        // that `BUSY` is worth a retry.
        if role == NodeRole::Server && address.database != 0 {
            redis::cmd("SELECT").arg(address.database).exec_async(&mut connection).await?;
        }
        Ok(connection)
    }

    /// Connects and logs in. With TLS it tries each name that the node's certificate may hold.
    async fn connect(address: &RedisAddress, node: &HostPort, role: NodeRole) -> RedisResult<Self> {
        let login = address.login(role);
        let activity = SocketActivity::new();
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

    /// Starts the Redis protocol on an open stream, and spawns the task that drives it.
    async fn log_in(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        login: &RedisConnectionInfo,
        activity: Arc<SocketActivity>,
        peer: SocketAddr,
    ) -> RedisResult<Self> {
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let (multiplexed, driver) = MultiplexedConnection::new_with_config(login, stream, config).await?;
        let driver = tokio::spawn(driver).abort_handle();
        Ok(Self { multiplexed, shared: Arc::new(SharedSocket { activity, driver, peer }) })
    }

    pub fn peer(&self) -> SocketAddr {
        self.shared.peer
    }

    /// Closes the socket for all clones, which fails the requests that wait for a reply.
    pub fn close(&self) {
        self.shared.driver.abort();
    }
}

impl SharedSocket {
    /// Waits for a reply, and closes the socket if it stays silent for too long.
    async fn await_reply<T>(
        &self,
        allowance: SilenceAllowance,
        reply: impl Future<Output = RedisResult<T>>,
    ) -> RedisResult<T> {
        // After a timeout, requests that are still queued must not reach the server later than their retries.
        self.activity.watch(allowance, reply).await.inspect_err(|_| self.driver.abort())?
    }
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(
            self.shared.await_reply(SilenceAllowance::of([command]), self.multiplexed.send_packed_command(command)),
        )
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        Box::pin(async move {
            let replies = self.multiplexed.send_packed_commands(commands, offset, count);
            let replies = self.shared.await_reply(SilenceAllowance::of(commands.cmd_iter()), replies).await?;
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

/// Opens a socket. It tries all of a host's addresses at once, so that one that hangs holds nothing up.
async fn dial((host, port): &HostPort, activity: &Arc<SocketActivity>) -> io::Result<(WatchedSocket, SocketAddr)> {
    let peers = lookup_host((host.as_str(), *port)).await?;
    let attempts: Vec<_> = peers.map(|peer| Box::pin(TcpStream::connect(peer))).collect();
    if attempts.is_empty() {
        return Err(io::Error::new(io::ErrorKind::NotFound, format!("the host {host} has no address")));
    }
    let (socket, _) = select_ok(attempts).await?;
    socket.set_nodelay(true)?;
    let peer = socket.peer_addr()?;
    Ok((WatchedSocket::new(socket, activity.clone()), peer))
}
