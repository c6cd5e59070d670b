//! Redis servers, alone and in a cluster.

use std::fs;
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::thread::sleep;
use std::time::Duration;

use tempfile::TempDir;

use crate::{Server, free_port};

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

impl Server for Redis {
    fn port(&self) -> u16 {
        self.port
    }

    fn url_at(&self, port: u16) -> String {
        format!("redis://127.0.0.1:{port}")
    }
}
