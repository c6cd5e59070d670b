//! Where checkpoints are kept.

use std::path::PathBuf;

use rusqlite::TransactionBehavior;

use super::{Part, Restored};
use crate::store::sqlite::{Database, Format};
use crate::store::{Address, StoreError};

/// "PLST".
const FORMAT: Format = Format { application_id: 0x504c_5354, migrations: &[include_str!("v1.sql")] };

pub struct Store(Database);

impl Store {
    /// Takes the state for this run alone, until the store is dropped.
    pub async fn open(address: PathBuf) -> Result<(Self, Restored), StoreError> {
        #[allow(clippy::infallible_destructuring_match)]
        let path = match Address::parse(address)? {
            Address::Sqlite(path) => path,
            #[cfg(feature = "redis")]
            Address::Redis(_) => return Err(StoreError::Address("a workflow's state is a SQLite file".into())),
        };
        let opened = async {
            let database = Database::open(path, &FORMAT).await?;
            let restored = database.call(|connection| {
                connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")?;
                let mut restored = Restored::default();
                let mut blocks = connection.prepare("SELECT part, bytes FROM blocks ORDER BY sequence")?;
                for block in blocks.query_map([], |row| <(String, Vec<u8>)>::try_from(row))? {
                    let (part, bytes) = block?;
                    restored.parts.entry(part).or_default().push(bytes);
                }
                Ok(restored)
            });
            let restored = restored.await?;
            Ok((Self(database), restored))
        };
        opened.await.map_err(|error| match error {
            StoreError::Unavailable { store, .. } => {
                StoreError::Unavailable { store, reason: "another run is using it".into() }
            }
            other => other,
        })
    }

    /// Saves all of the parts, or none.
    pub async fn commit(&self, parts: Vec<Part>) -> Result<(), StoreError> {
        let commit = self.0.call(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for Part { name, is_whole, blocks } in parts {
                if is_whole {
                    transaction.prepare_cached("DELETE FROM blocks WHERE part = ?")?.execute([&name])?;
                }
                for block in blocks {
                    transaction
                        .prepare_cached("INSERT INTO blocks (part, bytes) VALUES (?, ?)")?
                        .execute((&name, block))?;
                }
            }
            transaction.commit()
        });
        commit.await
    }
}
