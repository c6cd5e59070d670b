//! Redis servers on free loopback ports, and a relay that can slow down or cut the connections to one.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};

use crate::stores::ms;

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Finds a port for a node of a cluster, which also listens 10000 ports higher. Redis 6.2 cannot be told otherwise.
fn free_cluster_port() -> u16 {
    loop {
        let port = free_port();
        if port.checked_add(10_000).is_some_and(|bus| TcpListener::bind(("127.0.0.1", bus)).is_ok()) {
            return port;
        }
    }
}

pub struct Redis {
    pub port: u16,
    folder: TempDir,
    server: Mutex<Option<Child>>,
    is_sentinel: bool,
}

impl Redis {
    /// `settings` are lines of its configuration file.
    pub fn start(settings: &[&str]) -> Self {
        Self::start_on(free_port(), settings)
    }

    fn start_on(port: u16, settings: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let configuration = format!("bind 127.0.0.1\nport {port}\nsave \"\"\n{}\n", settings.join("\n"));
        fs::write(folder.path().join("redis.conf"), configuration).unwrap();
        let is_sentinel = settings.iter().any(|line| line.starts_with("sentinel"));
        let redis = Self { port, folder, server: Mutex::default(), is_sentinel };
        redis.revive();
        redis
    }

    /// Three masters.
    pub fn cluster() -> [Self; 3] {
        let nodes = [(); 3].map(|()| Self::start_on(free_cluster_port(), &["appendonly yes", "cluster-enabled yes"]));
        let addresses = Vec::from_iter(nodes.iter().map(|node| format!("127.0.0.1:{}", node.port)));
        nodes[0].ask(&format!("--cluster create {} --cluster-yes", addresses.join(" ")));
        let is_ready = || nodes.iter().all(|node| node.ask("CLUSTER INFO").contains("cluster_state:ok"));
        assert!(
            (0..3000).any(|_| is_ready() || {
                sleep(ms(20));
                false
            }),
            "the cluster did not form"
        );
        nodes
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Sends a command, and returns the reply as text.
    pub fn ask(&self, command: &str) -> String {
        let output =
            Command::new("redis-cli").args(["-p", &self.port.to_string()]).args(command.split(' ')).output().unwrap();
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    /// Sends the server a signal, such as `STOP` to suspend it and `CONT` to let it go on.
    pub fn signal(&self, name: &str) {
        let id = self.server.lock().unwrap().as_ref().expect("the server is running").id();
        let status = Command::new("sh").args(["-c", &format!("kill -{name} {id}")]).status().unwrap();
        assert!(status.success(), "the signal {name} was not sent");
    }

    pub fn kill(&self) {
        if let Some(mut server) = self.server.lock().unwrap().take() {
            server.kill().and_then(|()| server.wait()).unwrap();
        }
    }

    /// Starts it on the files that it left.
    pub fn revive(&self) {
        let mut command = Command::new("redis-server");
        command.arg("./redis.conf").args(self.is_sentinel.then_some("--sentinel")).current_dir(&self.folder);
        let mut server = self.server.lock().unwrap();
        let server = server.insert(command.stdout(Stdio::null()).spawn().expect("redis-server is installed"));
        while TcpStream::connect(("127.0.0.1", self.port)).is_err() || self.ask("PING").starts_with("LOADING") {
            assert!(server.try_wait().unwrap().is_none(), "redis-server did not start");
            sleep(ms(10));
        }
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Passes connections on to a server. When told to, it lets the next request that has `marker` in it through, and cuts
/// the connection instead of passing the reply back.
pub struct Relay {
    pub url: String,
    marker: Arc<Mutex<Option<&'static str>>>,
}

impl Relay {
    pub async fn to(redis: &Redis) -> Self {
        let (listener, port) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), redis.port);
        let relay = Self { url: format!("redis://{}", listener.local_addr().unwrap()), marker: Arc::default() };
        let marker = relay.marker.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(pass(client, port, marker.clone()));
            }
        });
        relay
    }

    /// Starts a relay that carries at most `bytes_per_second` in each direction, over all its connections together.
    /// Such a relay never cuts a connection.
    pub async fn throttled(redis: &Redis, bytes_per_second: u64) -> Self {
        let (listener, port) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), redis.port);
        let url = format!("redis://{}", listener.local_addr().unwrap());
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

    pub fn lose_reply_to(&self, marker: &'static str) {
        *self.marker.lock().unwrap() = Some(marker);
    }

    pub fn has_cut(&self) -> bool {
        self.marker.lock().unwrap().is_none()
    }
}

async fn pass(mut client: tokio::net::TcpStream, port: u16, marker: Arc<Mutex<Option<&str>>>) -> std::io::Result<()> {
    let mut server = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
    let (mut request, mut reply, mut is_doomed) = (vec![0; 65536], vec![0; 65536], false);
    loop {
        tokio::select! {
            length = client.read(&mut request) => {
                let request = &request[..length?];
                if request.is_empty() {
                    return Ok(());
                }
                let hit = marker.lock().unwrap().take_if(|marker| String::from_utf8_lossy(request).contains(*marker));
                is_doomed |= hit.is_some();
                server.write_all(request).await?;
            }
            length = server.read(&mut reply) => match length? {
                0 => return Ok(()),
                _ if is_doomed => return Ok(()),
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
        let start = (*free_at).max(tokio::time::Instant::now() - ms(20));
        *free_at = start + Duration::from_secs_f64(length as f64 / self.bytes_per_second as f64);
        *free_at
    }
}
