//! Tells a server that has stopped answering from a link that is only slow.
//!
//! A request has no time limit. It fails when its connection has been silent for too long, so a large request or reply
//! may take as long as it needs, and so may the requests that wait behind it.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use redis::Cmd;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, sleep_until};

use super::request::arguments;
use crate::core::lock;

/// How long a connection that owes a reply may move no bytes, before any allowance.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);
/// Bytes that the socket has accepted may wait in the kernel or in a proxy, where we cannot see them move. Up to this
/// many get extra time, as if they left at [`SLOWEST_BYTES_PER_SECOND`].
const BUFFERED_BYTES: usize = 4 << 20;
const SLOWEST_BYTES_PER_SECOND: f64 = 65536.0;
/// The last wait before a timeout. If it was this process that stood still, the reply is waiting in the socket, and
/// this is the time to notice it.
const LAST_CHANCE: Duration = Duration::from_millis(100);

/// What one request adds to the silence that its connection may keep.
#[derive(Clone, Copy, Default)]
pub(super) struct SilenceAllowance {
    bytes: usize,
    /// How long the server was told to wait before it replies.
    blocking: Duration,
}

impl SilenceAllowance {
    pub fn of<'a>(commands: impl IntoIterator<Item = &'a Cmd>) -> Self {
        let mut allowance = Self::default();
        for command in commands {
            allowance.bytes += arguments(command).map(<[u8]>::len).sum::<usize>();
            allowance.blocking += blocking_time(command).unwrap_or_default();
        }
        allowance
    }
}

/// Returns how long an `XREAD BLOCK` tells the server to wait, or `None` for any other command.
fn blocking_time(command: &Cmd) -> Option<Duration> {
    let mut arguments = arguments(command);
    if arguments.next()? != b"XREAD" {
        return None;
    }
    let milliseconds = arguments.skip_while(|argument| *argument != b"BLOCK").nth(1)?;
    Some(Duration::from_millis(str::from_utf8(milliseconds).ok()?.parse().ok()?))
}

/// Records when a connection last moved bytes, and which replies it owes.
pub(super) struct SocketActivity(Mutex<ActivityState>);

/// The contents of a [`SocketActivity`].
struct ActivityState {
    moved_at: Instant,
    /// The sum over the requests that wait for a reply.
    pending: SilenceAllowance,
}

impl SocketActivity {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(ActivityState { moved_at: Instant::now(), pending: SilenceAllowance::default() })))
    }

    /// Waits for `reply`, or fails with [`io::ErrorKind::TimedOut`] when the connection has been silent for too long.
    pub async fn watch<T>(&self, allowance: SilenceAllowance, reply: impl Future<Output = T>) -> io::Result<T> {
        let request = PendingRequest::new(self, allowance);
        tokio::select! {
            biased;
            reply = reply => Ok(reply),
            silence = request.silence() => {
                Err(io::Error::new(io::ErrorKind::TimedOut, format!("it has not answered for {} s", silence.as_secs())))
            }
        }
    }

    fn note_movement(&self) {
        lock(&self.0).moved_at = Instant::now();
    }
}

/// Keeps a request's allowance in the connection's sum until the request is answered or dropped.
struct PendingRequest<'a> {
    activity: &'a SocketActivity,
    allowance: SilenceAllowance,
    started_at: Instant,
}

impl<'a> PendingRequest<'a> {
    fn new(activity: &'a SocketActivity, allowance: SilenceAllowance) -> Self {
        let pending = &mut lock(&activity.0).pending;
        pending.bytes += allowance.bytes;
        pending.blocking += allowance.blocking;
        Self { activity, allowance, started_at: Instant::now() }
    }

    /// Returns when the connection has been silent for too long, with the length of that silence.
    async fn silence(&self) -> Duration {
        loop {
            let (since, limit) = self.limit();
            if since.elapsed() < limit {
                // The limit shrinks when a large request is answered, so no sleep is longer than the shortest limit.
                sleep_until((since + limit).min(Instant::now() + LONGEST_SILENCE)).await;
                continue;
            }
            sleep(LAST_CHANCE).await;
            if self.limit().0 == since {
                return limit;
            }
        }
    }

    /// Returns when the present silence began, and how long it may last.
    fn limit(&self) -> (Instant, Duration) {
        let ActivityState { moved_at, pending } = *lock(&self.activity.0);
        let draining = Duration::from_secs_f64(pending.bytes.min(BUFFERED_BYTES) as f64 / SLOWEST_BYTES_PER_SECOND);
        (moved_at.max(self.started_at), LONGEST_SILENCE + draining + pending.blocking)
    }
}

impl Drop for PendingRequest<'_> {
    fn drop(&mut self) {
        let pending = &mut lock(&self.activity.0).pending;
        pending.bytes -= self.allowance.bytes;
        pending.blocking -= self.allowance.blocking;
    }
}

/// A socket that reports its progress to a [`SocketActivity`].
pub(super) struct WatchedSocket {
    socket: TcpStream,
    activity: Arc<SocketActivity>,
    /// Whether the last write found the send buffer full.
    was_full: bool,
}

impl WatchedSocket {
    pub fn new(socket: TcpStream, activity: Arc<SocketActivity>) -> Self {
        Self { socket, activity, was_full: false }
    }
}

impl AsyncRead for WatchedSocket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.socket).poll_read(context, buffer))?;
        self.activity.note_movement();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for WatchedSocket {
    /// The kernel accepts bytes for a dead server too, so a write counts as progress only if room was made for it.
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(context, bytes);
        if self.was_full && written.is_ready() {
            self.activity.note_movement();
        }
        self.was_full = written.is_pending();
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
