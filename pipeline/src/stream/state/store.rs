//! Where checkpoints are kept.

use std::path::PathBuf;

use rusqlite::TransactionBehavior;

use super::{Part, Restored};
use crate::store::sqlite::{Database, Format};
use crate::store::{Scope, StoreError};
use crate::stream::run::Parcel;

/// "PLST".
const FORMAT: Format = Format { application_id: 0x504c_5354, migrations: &[include_str!("v1.sql")] };

/// One partition's.
pub enum Store {
    File(Database, u32),
    #[cfg(feature = "redis")]
    Redis(crate::stream::redis::Claim),
}

impl Store {
    /// Takes the file for this process alone, until the stores are dropped.
    pub async fn open_file(path: PathBuf, partitions: u32) -> Result<Vec<(Self, Restored)>, StoreError> {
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
            Ok((0..partitions).map(|partition| Self::File(database.clone(), partition)).zip(restored.await?).collect())
        };
        opened.await.map_err(|error| match error {
            StoreError::Unavailable { store, .. } => {
                StoreError::Unavailable { store, reason: "another run is using it".into() }
            }
            other => other,
        })
    }

    /// Which keys its transaction can add parcels to.
    pub fn scope(&self) -> Option<Scope> {
        match self {
            Self::File(..) => None,
            #[cfg(feature = "redis")]
            Self::Redis(claim) => Some(claim.scope.clone()),
        }
    }

    /// Saves all of the parts and parcels, or none. False if the partition is no longer this run's.
    #[cfg_attr(not(feature = "redis"), allow(unused_variables))]
    pub async fn commit(&mut self, parts: Vec<Part>, parcels: &[Parcel]) -> Result<bool, StoreError> {
        match self {
            Self::File(database, partition) => commit_to_file(database, *partition, parts).await.map(|()| true),
            #[cfg(feature = "redis")]
            Self::Redis(claim) => claim.commit(&parts, parcels).await,
        }
    }
}

async fn commit_to_file(database: &Database, partition: u32, parts: Vec<Part>) -> Result<(), StoreError> {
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
        transaction.commit()
    });
    commit.await
}
