//! A relay that can slow down or cut the connections to a server.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};

use crate::Server;

/// Passes connections on to a server. When told to, it lets the next request that has `marker` in it through, and cuts
/// the connection instead of passing the reply back.
pub struct Relay {
    pub url: String,
    marker: Arc<Mutex<Option<&'static str>>>,
}

impl Relay {
    /// Starts a relay to that server.
    pub async fn to(server: &impl Server) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = server.port();
        let relay = Self { url: server.url_at(listener.local_addr().unwrap().port()), marker: Arc::default() };
        let marker = relay.marker.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay_connection(client, port, marker.clone()));
            }
        });
        relay
    }

    /// Starts a relay that carries at most `bytes_per_second` in each direction, over all its connections together.
    /// Such a relay never cuts a connection.
    pub async fn throttled(server: &impl Server, bytes_per_second: u64) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = server.port();
        let url = server.url_at(listener.local_addr().unwrap().port());
        let requests = Arc::new(Throttle::new(bytes_per_second));
        let replies = Arc::new(Throttle::new(bytes_per_second));
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let (requests, replies) = (requests.clone(), replies.clone());
                tokio::spawn(async move {
                    let mut server = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
                    client.set_nodelay(true)?;
                    server.set_nodelay(true)?;
                    let (from_client, to_client) = client.split();
                    let (from_server, to_server) = server.split();
                    tokio::select! {
                        result = requests.copy(from_client, to_server) => result,
                        result = replies.copy(from_server, to_client) => result,
                    }
                });
            }
        });
        Self { url, marker: Arc::default() }
    }

    /// Has the relay lose the reply to the next request that contains `marker`.
    pub fn lose_reply_to(&self, marker: &'static str) {
        *self.marker.lock().unwrap() = Some(marker);
    }

    /// Whether the request that [`Self::lose_reply_to`] named has come.
    pub fn has_cut(&self) -> bool {
        self.marker.lock().unwrap().is_none()
    }
}

/// Copies one connection's bytes both ways, until it ends or the reply to a marked request arrives.
async fn relay_connection(
    mut client: tokio::net::TcpStream,
    port: u16,
    marker: Arc<Mutex<Option<&str>>>,
) -> std::io::Result<()> {
    let mut server = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut request = vec![0; 65536];
    let mut reply = vec![0; 65536];
    let mut loses_reply = false;
    loop {
        tokio::select! {
            length = client.read(&mut request) => {
                let request = &request[..length?];
                if request.is_empty() {
                    return Ok(());
                }
                let hit = marker.lock().unwrap().take_if(|marker| String::from_utf8_lossy(request).contains(*marker));
                loses_reply |= hit.is_some();
                server.write_all(request).await?;
            }
            length = server.read(&mut reply) => match length? {
                0 => return Ok(()),
                _ if loses_reply => return Ok(()),
                length => client.write_all(&reply[..length]).await?,
            }
        }
    }
}

/// One direction of a slow link.
struct Throttle {
    bytes_per_second: u64,
    /// When the link will have carried all that it has accepted.
    free_at: Mutex<tokio::time::Instant>,
}

impl Throttle {
    fn new(bytes_per_second: u64) -> Self {
        Self { bytes_per_second, free_at: Mutex::new(tokio::time::Instant::now()) }
    }

    async fn copy(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> std::io::Result<()> {
        let mut buffer = vec![0; (self.bytes_per_second / 50).clamp(1, 65536) as usize];
        loop {
            let length = from.read(&mut buffer).await?;
            if length == 0 {
                return Ok(());
            }
            tokio::time::sleep_until(self.reserve(length)).await;
            to.write_all(&buffer[..length]).await?;
        }
    }

    /// Returns when `length` more bytes will have passed. The link makes up for a timer that fires a little late.
    fn reserve(&self, length: usize) -> tokio::time::Instant {
        let mut free_at = self.free_at.lock().unwrap();
        let start = (*free_at).max(tokio::time::Instant::now() - Duration::from_millis(20));
        *free_at = start + Duration::from_secs_f64(length as f64 / self.bytes_per_second as f64);
        *free_at
    }
}
