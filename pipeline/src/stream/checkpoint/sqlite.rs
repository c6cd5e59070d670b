//! Checkpoints in a SQLite file.

use std::path::PathBuf;

use futures_util::future::BoxFuture;
use rusqlite::TransactionBehavior;

use super::parts::{Part, Restored};
use super::store::{PendingWrite, Store};
use crate::store::sqlite::{Database, Format};
use crate::store::{Scope, StoreError};

/// "PLST".
const FORMAT: Format = Format { application_id: 0x504c_5354, migrations: &[include_str!("v1.sql")] };

/// With its partition.
struct InFile(Database, u32);

/// Takes the file for this process alone, until the stores are dropped.
pub async fn open_file(path: PathBuf, partitions: u32) -> Result<Vec<(Box<dyn Store>, Restored)>, StoreError> {
    let opened = async {
        let database = Database::open(path, &FORMAT).await?;
        let restored = database.call(move |connection| {
            connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")?;
            let mut all = Vec::from_iter((0..partitions).map(|_| Restored::default()));
            let mut blocks = connection
                .prepare("SELECT partition, part, bytes FROM blocks WHERE partition < ? ORDER BY sequence")?;
            for block in blocks.query_map([partitions], |row| <(usize, String, Vec<u8>)>::try_from(row))? {
                let (partition, part, bytes) = block?;
                all[partition].add(part, bytes);
            }
            Ok(all)
        });
        Ok((0..partitions)
            .map(|partition| Box::new(InFile(database.clone(), partition)) as _)
            .zip(restored.await?)
            .collect())
    };
    opened.await.map_err(|error| match error {
        StoreError::Unavailable { store, .. } => {
            StoreError::Unavailable { store, reason: "another run is using it".into() }
        }
        other => other,
    })
}

impl Store for InFile {
    fn scope(&self) -> Option<Scope> {
        None
    }

    fn commit(&mut self, parts: Vec<Part>, _: Vec<PendingWrite>) -> BoxFuture<'_, Result<bool, StoreError>> {
        let (database, partition) = (&self.0, self.1);
        let commit = database.call(move |connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for Part { name, is_whole, blocks } in parts {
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
