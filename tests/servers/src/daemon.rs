//! Runs the programs that refuse to run as root, and makes sure that none outlives its test.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::Duration;

use tempfile::TempDir;

/// The user and group as which servers run if the tests run as root.
static UNPRIVILEGED: LazyLock<Option<(u32, u32)>> = LazyLock::new(|| {
    let id = |arguments: &[&str]| -> u32 {
        let output = Command::new("id").args(arguments).output().unwrap();
        String::from_utf8_lossy(&output.stdout).trim().parse().expect("installing postgresql adds the user `postgres`")
    };
    (id(&["-u"]) == 0).then(|| (id(&["-u", "postgres"]), id(&["-g", "postgres"])))
});

/// Returns a command that runs in `folder`, as the servers' user.
pub fn unprivileged(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder);
    if let Some((user, group)) = *UNPRIVILEGED {
        command.uid(user).gid(group);
    }
    command
}

/// Gives a file or folder to the servers' user alone, as PostgreSQL demands of its data and its private key.
pub fn hand_over(path: &Path) {
    fs::set_permissions(path, PermissionsExt::from_mode(if path.is_dir() { 0o700 } else { 0o600 })).unwrap();
    if let Some((user, group)) = *UNPRIVILEGED {
        chown(path, Some(user), Some(group)).unwrap();
    }
}

/// Returns a temporary folder that belongs to the servers' user.
pub fn server_folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    hand_over(folder.path());
    folder
}

/// A server's main process. Dropping it sends `QUIT`, on which PostgreSQL and PgBouncer stop at once and clean up.
pub struct Daemon {
    process: Child,
    /// A shell that stops the server when its input ends, which happens if the test's process is killed.
    watchdog: Child,
    /// The signal that makes the server stop at once.
    stop_signal: &'static str,
}

impl Daemon {
    /// Starts a server that appends its output to `log`.
    pub fn start(command: &mut Command, log: &Path, stop_signal: &'static str) -> Self {
        let log = File::options().create(true).append(true).open(log).unwrap();
        let process = command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let script = format!("read line; kill -CONT {0}; kill -{stop_signal} {0}", process.id());
        let mut watchdog = Command::new("sh");
        watchdog.args(["-c", &script]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self { process, watchdog: watchdog.process_group(0).spawn().unwrap(), stop_signal }
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Waits until the server is ready, and returns `false` if it exits first.
    pub fn wait_until(&mut self, is_ready: impl Fn() -> bool) -> bool {
        while !is_ready() {
            if self.process.try_wait().unwrap().is_some() {
                return false;
            }
            sleep(Duration::from_millis(5));
        }
        true
    }

    /// Sends a signal to the server and its children. Each child of PostgreSQL has a process group of its own.
    pub fn signal(&self, name: &str) {
        // A suspended server starts no child, and reaps none, so the list of children stays true.
        send_signal("STOP", &self.id().to_string());
        send_signal(name, &format!("{} {}", self.children(), self.id()));
        if !matches!(name, "STOP" | "KILL") {
            send_signal("CONT", &self.id().to_string());
        }
    }

    /// Kills the server and its children, which get no chance to write anything.
    pub fn kill(mut self) {
        self.signal("KILL");
        self.process.wait().unwrap();
    }

    /// Returns the ids of the server's children, with spaces between them.
    fn children(&self) -> String {
        let id = self.id().to_string();
        // A small Linux system may have no `pgrep`.
        if let Ok(children) = fs::read_to_string(format!("/proc/{id}/task/{id}/children")) {
            return children;
        }
        let output = Command::new("pgrep").args(["-P", &id]).output().expect("pgrep is installed");
        String::from_utf8_lossy(&output.stdout).replace('\n', " ")
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.watchdog.kill().and_then(|()| self.watchdog.wait()).unwrap();
        if self.process.try_wait().unwrap().is_none() {
            self.signal("CONT");
            send_signal(self.stop_signal, &self.id().to_string());
            self.process.wait().unwrap();
        }
    }
}

/// Sends a signal to the processes with these ids. One that has just ended is no error.
fn send_signal(name: &str, ids: &str) {
    Command::new("sh").args(["-c", &format!("kill -{name} {ids}")]).stderr(Stdio::null()).status().unwrap();
}
