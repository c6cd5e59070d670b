//! Starts an empty store of each kind.

use std::any::Any;
use std::env;

use test_servers::{Postgres, Redis};

#[derive(Debug, Clone, Copy)]
pub enum StoreKind {
    Redis,
    Sqlite,
    Postgres,
}

impl StoreKind {
    pub const ALL: [Self; 3] = [Self::Redis, Self::Sqlite, Self::Postgres];
}

/// A store that lasts until it is dropped.
pub struct Store {
    pub address: String,
    /// The server's port, or 0 for a file.
    pub port: u16,
    _owner: Box<dyn Any>,
}

impl Store {
    pub fn start(kind: StoreKind) -> Self {
        match kind {
            StoreKind::Redis => {
                let redis = Redis::start(&[]);
                Self { address: redis.url() + "?durability=none", port: redis.port, _owner: Box::new(redis) }
            }
            StoreKind::Sqlite => {
                // The file is beside the program, because the system's temporary folder may be in memory.
                let folder = tempfile::tempdir_in(env::current_exe().unwrap().parent().unwrap()).unwrap();
                Self { address: folder.path().join("jobs.db").display().to_string(), port: 0, _owner: Box::new(folder) }
            }
            StoreKind::Postgres => {
                let postgres = Postgres::start_with_defaults();
                Self { address: postgres.url(), port: postgres.port, _owner: Box::new(postgres) }
            }
        }
    }
}
