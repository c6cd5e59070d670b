//! Checkpoints in a SQLite file.

use std::path::PathBuf;

use futures_util::future::BoxFuture;
use rusqlite::{Connection, TransactionBehavior};

use super::outbox::PendingWrite;
use super::parts::{CheckpointPart, CheckpointReader};
use super::store::CheckpointStore;
use crate::store::StoreError;
use crate::store::sqlite::{Database, DatabaseFormat};

/// The file's format. Its application id is "PLST" in ASCII.
const FORMAT: DatabaseFormat = DatabaseFormat { application_id: 0x504c_5354, migrations: &[include_str!("v1.sql")] };

/// The checkpoint store of one partition, in a file that all partitions share.
struct SqliteCheckpointStore {
    database: Database,
    partition: u32,
}

/// Opens the file, and returns the store and the last checkpoint of each partition. The file is locked for this process
/// until the stores are dropped.
pub async fn open_file(
    path: PathBuf,
    partitions: u32,
) -> Result<Vec<(Box<dyn CheckpointStore>, CheckpointReader)>, StoreError> {
    let database = Database::open(path, &FORMAT).await.map_err(explain_lock)?;
    let checkpoints =
        database.call(move |connection| lock_and_load(connection, partitions)).await.map_err(explain_lock)?;
    let mut stores: Vec<(Box<dyn CheckpointStore>, CheckpointReader)> = Vec::new();
    for (partition, restored) in (0..partitions).zip(checkpoints) {
        stores.push((Box::new(SqliteCheckpointStore { database: database.clone(), partition }), restored));
    }
    Ok(stores)
}

/// Takes the file's exclusive lock, and reads the last checkpoint of each partition.
fn lock_and_load(connection: &Connection, partitions: u32) -> rusqlite::Result<Vec<CheckpointReader>> {
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")?;
    let mut checkpoints: Vec<_> = (0..partitions).map(|_| CheckpointReader::default()).collect();
    let mut blocks =
        connection.prepare("SELECT partition, part, bytes FROM blocks WHERE partition < ? ORDER BY sequence")?;
    for block in blocks.query_map([partitions], |row| <(usize, String, Vec<u8>)>::try_from(row))? {
        let (partition, part, bytes) = block?;
        checkpoints[partition].add(part, bytes);
    }
    Ok(checkpoints)
}

/// Gives the reason why a checkpoint file is unavailable, which is that another run holds its lock.
fn explain_lock(error: StoreError) -> StoreError {
    match error {
        StoreError::Unavailable { store, .. } => {
            StoreError::Unavailable { store, reason: "another run is using it".into() }
        }
        other => other,
    }
}

impl CheckpointStore for SqliteCheckpointStore {
    fn commit(&mut self, parts: Vec<CheckpointPart>, _: Vec<PendingWrite>) -> BoxFuture<'_, Result<bool, StoreError>> {
        let partition = self.partition;
        let commit = self.database.call(move |connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for CheckpointPart { name, is_whole, blocks } in parts {
                if is_whole {
                    transaction
                        .prepare_cached("DELETE FROM blocks WHERE partition = ? AND part = ?")?
                        .execute((partition, &name))?;
                }
                for block in blocks {
                    let insert = "INSERT INTO blocks (partition, part, bytes) VALUES (?, ?, ?)";
                    transaction.prepare_cached(insert)?.execute((partition, &name, block))?;
                }
            }
            transaction.commit().map(|()| true)
        });
        Box::pin(commit)
    }
}
