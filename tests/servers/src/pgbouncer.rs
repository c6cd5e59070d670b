//! PgBouncer in transaction mode, from Debian's package `pgbouncer`.

use std::fs;
use std::net::TcpStream;
use std::path::Path;

use tempfile::TempDir;

use crate::daemon::{Daemon, hand_over, server_folder, unprivileged};
use crate::{Postgres, Server, free_port};

/// A pooler in front of a test's server. It stops when dropped.
pub struct PgBouncer {
    url: String,
    _process: Daemon,
    _folder: TempDir,
}

impl PgBouncer {
    /// Starts a pooler, and waits until it listens.
    ///
    /// It hands out its connections in turn and resets each after every transaction, so a client that relies on any
    /// state of a session fails at once, instead of now and then.
    pub fn start(postgres: &Postgres) -> Self {
        let (folder, port, server_port) = (server_folder(), free_port(), postgres.port);
        let configuration = format!(
            "[databases]\n\
             postgres = host=127.0.0.1 port={server_port} user=postgres\n\
             [pgbouncer]\n\
             listen_addr = 127.0.0.1\n\
             listen_port = {port}\n\
             unix_socket_dir =\n\
             auth_type = any\n\
             pool_mode = transaction\n\
             server_round_robin = 1\n\
             server_reset_query = DISCARD ALL\n\
             server_reset_query_always = 1\n\
             ignore_startup_parameters = extra_float_digits\n"
        );
        let (file, log) = (folder.path().join("pgbouncer.ini"), folder.path().join("log"));
        fs::write(&file, configuration).unwrap();
        hand_over(&file);
        let program = Path::new("/usr/sbin/pgbouncer");
        assert!(program.exists(), "pgbouncer is not installed");
        // PgBouncer has no handler for `QUIT`, which a background job of a shell ignores.
        let mut process = Daemon::start(unprivileged(program, folder.path()).arg(&file), &log, "KILL");
        let has_started = process.wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        assert!(has_started, "pgbouncer did not start: {}", fs::read_to_string(&log).unwrap());
        Self { url: postgres.url_at(port), _process: process, _folder: folder }
    }

    /// Returns the pooler's URL, which has no options.
    pub fn url(&self) -> String {
        self.url.clone()
    }
}
