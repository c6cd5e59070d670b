//! Redis servers on free loopback ports, and a relay that can slow down or cut the connections to one.

use std::fs;
use std::net::{Ipv4Addr, TcpStream, UdpSocket};
use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;
use tokio::net::tcp::{ReadHalf, WriteHalf};

/// The ports that tests give to servers. The system hands out only higher ones, to outgoing connections and to sockets
/// that ask for port 0, so none of those can take a port between its choice and its server's start.
const PORTS: Range<u16> = 10_000..20_000;
/// A node of a cluster also listens this many ports higher. Redis 6.2 cannot be told otherwise.
const CLUSTER_BUS_OFFSET: u16 = 10_000;

/// Returns a loopback port that no other test gets, in any process, until this process ends. So the port also stays
/// closed while its server is down.
pub fn free_port() -> u16 {
    // A UDP socket with the port's number is the reservation. It leaves the TCP port free, and ends with the process.
    static RESERVATIONS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    for port in PORTS {
        if let Ok(reservation) = UdpSocket::bind((Ipv4Addr::LOCALHOST, port))
            && can_bind(port)
            && can_bind(port + CLUSTER_BUS_OFFSET)
        {
            RESERVATIONS.lock().unwrap().push(reservation);
            return port;
        }
    }
    panic!("no port in {PORTS:?} is free");
}

/// Whether a server could take this TCP port. The socket never listens, so a child process that inherits it for a
/// moment does not keep the server out.
fn can_bind(port: u16) -> bool {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, port).into()).is_ok()
}

/// A Redis server of a test's own. It is killed when dropped.
pub struct Redis {
    pub port: u16,
    folder: TempDir,
    server: Mutex<Option<Child>>,
    is_sentinel: bool,
}

impl Redis {
    /// Starts a server, and waits until it answers. `settings` are lines of its configuration file.
    pub fn start(settings: &[&str]) -> Self {
        let port = free_port();
        let folder = tempfile::tempdir().unwrap();
        let configuration = format!("bind 127.0.0.1\nport {port}\nsave \"\"\n{}\n", settings.join("\n"));
        fs::write(folder.path().join("redis.conf"), configuration).unwrap();
        let is_sentinel = settings.iter().any(|line| line.starts_with("sentinel"));
        let redis = Self { port, folder, server: Mutex::default(), is_sentinel };
        redis.revive();
        redis
    }

    /// Starts a cluster of three masters, and waits until it has formed.
    pub fn cluster() -> [Self; 3] {
        let nodes = [(); 3].map(|()| Self::start(&["appendonly yes", "cluster-enabled yes"]));
        let addresses: Vec<_> = nodes.iter().map(|node| format!("127.0.0.1:{}", node.port)).collect();
        nodes[0].ask(&format!("--cluster create {} --cluster-yes", addresses.join(" ")));
        for _ in 0..3000 {
            if nodes.iter().all(|node| node.ask("CLUSTER INFO").contains("cluster_state:ok")) {
                return nodes;
            }
            sleep(Duration::from_millis(20));
        }
        panic!("the cluster did not form");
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

    /// Kills the server, and keeps its files and its port for [`Self::revive`].
    pub fn kill(&self) {
        if let Some(mut server) = self.server.lock().unwrap().take() {
            server.kill().and_then(|()| server.wait()).unwrap();
        }
    }

    /// Starts the server on the files that it left, and waits until it has loaded them.
    pub fn revive(&self) {
        let mut command = Command::new("redis-server");
        command.arg("./redis.conf").args(self.is_sentinel.then_some("--sentinel")).current_dir(&self.folder);
        let mut server = self.server.lock().unwrap();
        let server = server.insert(command.stdout(Stdio::null()).spawn().expect("redis-server is installed"));
        while TcpStream::connect(("127.0.0.1", self.port)).is_err() || self.ask("PING").starts_with("LOADING") {
            assert!(server.try_wait().unwrap().is_none(), "redis-server did not start");
            sleep(Duration::from_millis(10));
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
    /// Starts a relay to that server.
    pub async fn to(redis: &Redis) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = redis.port;
        let relay = Self { url: format!("redis://{}", listener.local_addr().unwrap()), marker: Arc::default() };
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
    pub async fn throttled(redis: &Redis, bytes_per_second: u64) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = redis.port;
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
