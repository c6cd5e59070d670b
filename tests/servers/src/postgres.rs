//! PostgreSQL servers, from Debian's package `postgresql`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::thread::sleep;
use std::time::Duration;

use tempfile::TempDir;

use crate::daemon::{Daemon, hand_over, server_folder, unprivileged};
use crate::{Server, free_port};

/// Settings that make a server start quickly. Without `fsync`, commits still survive the death of its processes.
const SETTINGS: &str = "\
listen_addresses = '127.0.0.1'
fsync = off
shared_buffers = 16MB
max_connections = 100
dynamic_shared_memory_type = mmap
max_logical_replication_workers = 0
max_wal_size = 64MB
";

/// The rules of `pg_hba.conf` that follow a test's own.
const TRUST: &str = "local all all trust\nhost all all 127.0.0.1/32 trust\n";

/// The folder of the newest PostgreSQL that is installed.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let versions = fs::read_dir("/usr/lib/postgresql").expect("postgresql is installed");
    let versions = versions.flatten().filter(|version| version.path().join("bin/postgres").exists());
    let newest = versions.max_by_key(|version| version.file_name().to_string_lossy().parse::<u32>().ok());
    newest.expect("postgresql is installed").path().join("bin")
});

/// A new data folder, which every server copies, since `initdb` takes far longer. It is kept beside the test's program.
static TEMPLATE: LazyLock<PathBuf> = LazyLock::new(|| {
    let version = PROGRAMS.parent().and_then(Path::file_name).unwrap().to_string_lossy();
    let template = std::env::current_exe().unwrap().with_file_name(format!("postgres-{version}-template"));
    if !template.exists() {
        let folder = server_folder();
        let output = unprivileged(&PROGRAMS.join("initdb"), folder.path())
            .args(["--username=postgres", "--encoding=UTF8", "--no-locale", "--no-sync", "--wal-segsize=1", "data"])
            .output()
            .unwrap();
        assert!(output.status.success(), "initdb failed: {}", String::from_utf8_lossy(&output.stderr));
        let staging = tempfile::tempdir_in(template.parent().unwrap()).unwrap();
        copy_folder(&folder.path().join("data"), &staging.path().join("data"));
        // Another process may have made the template meanwhile.
        assert!(fs::rename(staging.path().join("data"), &template).is_ok() || template.exists());
    }
    template
});

/// A PostgreSQL server of a test's own, with the superuser and the database `postgres`. It stops when dropped.
pub struct Postgres {
    pub port: u16,
    server: Mutex<Option<Daemon>>,
    folder: TempDir,
}

impl Postgres {
    /// Starts a server that trusts every client, and waits until it accepts connections.
    pub fn start() -> Self {
        Self::start_with(&[], &[])
    }

    /// Like [`Self::start`]. `settings` are lines of `postgresql.conf`, and `rules` are the first of `pg_hba.conf`.
    pub fn start_with(settings: &[&str], rules: &[&str]) -> Self {
        let postgres = Self::create(settings, rules);
        postgres.revive();
        postgres
    }

    /// Starts a server with PostgreSQL's own default settings, as a benchmark needs.
    pub fn start_with_defaults() -> Self {
        let postgres = Self { port: free_port(), server: Mutex::default(), folder: server_folder() };
        let mut initdb = unprivileged(&PROGRAMS.join("initdb"), postgres.folder.path());
        let output = initdb.args(["--username=postgres", "--encoding=UTF8", "--auth=trust", "data"]).output().unwrap();
        assert!(output.status.success(), "initdb failed: {}", String::from_utf8_lossy(&output.stderr));
        let (port, sockets) = (postgres.port, postgres.socket_folder().display());
        let mut configuration = File::options().append(true).open(postgres.data().join("postgresql.conf")).unwrap();
        writeln!(configuration, "listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = '{sockets}'")
            .unwrap();
        postgres.revive();
        postgres
    }

    /// Starts a server that offers TLS with this certificate and key, and accepts the client certificates of `ca`.
    pub fn start_with_tls((cert, key): &(String, String), ca: &str, rules: &[&str]) -> Self {
        let postgres = Self::create(&["ssl = on", "ssl_ca_file = 'ca.crt'"], rules);
        for (file, name) in [(cert.as_str(), "server.crt"), (key, "server.key"), (ca, "ca.crt")] {
            fs::copy(file, postgres.data().join(name)).unwrap();
            hand_over(&postgres.data().join(name));
        }
        postgres.revive();
        postgres
    }

    /// Makes a server's files.
    fn create(settings: &[&str], rules: &[&str]) -> Self {
        let postgres = Self { port: free_port(), server: Mutex::default(), folder: server_folder() };
        let (port, data, sockets) = (postgres.port, postgres.data(), postgres.socket_folder().display());
        copy_folder(&TEMPLATE, &data);
        let settings =
            format!("{SETTINGS}port = {port}\nunix_socket_directories = '{sockets}'\n{}\n", settings.join("\n"));
        let mut configuration = File::options().append(true).open(data.join("postgresql.conf")).unwrap();
        configuration.write_all(settings.as_bytes()).unwrap();
        fs::write(data.join("pg_hba.conf"), format!("{}\n{TRUST}", rules.join("\n"))).unwrap();
        postgres
    }

    /// Returns the superuser's URL, which has no options.
    pub fn url(&self) -> String {
        self.url_at(self.port)
    }

    /// Returns the folder of the server's Unix socket.
    pub fn socket_folder(&self) -> &Path {
        self.folder.path()
    }

    /// Runs statements as the superuser, and returns a line for each row, with `|` between its values.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        match self.try_sql(statements) {
            Ok(rows) => rows,
            Err(error) => panic!("{statements}: {error}"),
        }
    }

    /// Like [`Self::sql`], but returns the message of the first statement that fails.
    pub fn try_sql(&self, statements: &str) -> Result<String, String> {
        let mut script = tempfile::NamedTempFile::new().unwrap();
        script.write_all(statements.as_bytes()).unwrap();
        let output = Command::new(PROGRAMS.join("psql"))
            .args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"])
            .args(["--username=postgres", "--dbname=postgres", "--port", &self.port.to_string(), "--host"])
            .arg(self.socket_folder())
            .env("PGCLIENTENCODING", "UTF8")
            .stdin(script.reopen().unwrap())
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// Returns what the server has logged.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap()).into_owned()
    }

    /// Sends all of the server's processes a signal, such as `STOP` to suspend them and `CONT` to let them go on.
    pub fn signal(&self, name: &str) {
        self.server.lock().unwrap().as_ref().expect("the server is running").signal(name);
    }

    /// Kills all of the server's processes, and keeps its files and its port for [`Self::revive`].
    pub fn kill(&self) {
        if let Some(server) = self.server.lock().unwrap().take() {
            server.kill();
        }
    }

    /// Kills the server, and starts it again as a standby, which refuses writes until `SELECT pg_promote()`.
    pub fn restart_as_standby(&self) {
        self.kill();
        File::create(self.data().join("standby.signal")).unwrap();
        hand_over(&self.data().join("standby.signal"));
        self.revive();
    }

    /// Starts the server on the files that it left, and waits until it has recovered.
    pub fn revive(&self) {
        // A server refuses to start while a killed process of the one before it has yet to end.
        for _ in 0..50 {
            let mut command = unprivileged(&PROGRAMS.join("postgres"), self.folder.path());
            let mut server = Daemon::start(command.args(["-D", "data"]), &self.log_path(), "QUIT");
            let id = server.id().to_string();
            let is_ready = || matches!(&self.lock_file()[..], [owner, .., status] if *owner == id && status == "ready");
            if server.wait_until(is_ready) {
                *self.server.lock().unwrap() = Some(server);
                return;
            }
            sleep(Duration::from_millis(50));
        }
        panic!("postgres did not start: {}", self.log());
    }

    /// Returns the lines of `postmaster.pid`. The first is the server's id, the seventh its shared memory's key and id,
    /// and the eighth its status.
    fn lock_file(&self) -> Vec<String> {
        let text = fs::read_to_string(self.data().join("postmaster.pid")).unwrap_or_default();
        text.lines().map(|line| line.trim().to_owned()).collect()
    }

    fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    fn log_path(&self) -> PathBuf {
        self.folder.path().join("log")
    }
}

impl Server for Postgres {
    fn port(&self) -> u16 {
        self.port
    }

    fn url_at(&self, port: u16) -> String {
        format!("postgres://postgres@127.0.0.1:{port}/postgres")
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        drop(self.server.get_mut().map(Option::take));
        // A server that was killed leaves its lock file, and the segment of shared memory that the file names.
        if let Some(segment) = self.lock_file().get(6).and_then(|line| line.split_whitespace().nth(1)) {
            let _ = Command::new("ipcrm").args(["-m", segment]).stderr(Stdio::null()).status();
        }
    }
}

/// Copies a folder for the servers' user.
fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    hand_over(to);
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.file_type().unwrap().is_dir() {
            copy_folder(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), &target).unwrap();
            hand_over(&target);
        }
    }
}
