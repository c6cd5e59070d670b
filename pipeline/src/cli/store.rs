//! The option `--store`, which `pipeline jobs` and `pipeline serve` share.

use std::path::PathBuf;

use clap::Args;

use super::console::note;
use crate::store::Address;

#[derive(Args)]
pub(super) struct StoreArgs {
    /// A SQLite file, or a postgres:// or redis:// URL
    #[arg(long, global = true, value_name = "PATH_OR_URL", default_value = "jobs.db")]
    #[arg(env = "PIPELINE_STORE", hide_env_values = true)]
    pub store: PathBuf,
}

impl StoreArgs {
    /// Returns the path if the store is a SQLite file that does not exist.
    pub fn missing_file(&self) -> Option<&PathBuf> {
        let is_file = matches!(Address::parse((&self.store).into()), Ok(Address::Sqlite(_)));
        (is_file && !self.store.exists()).then_some(&self.store)
    }

    /// Tells the user if the store is about to be created, so that a mistyped path does not look like a store without jobs.
    pub fn note_if_new(&self) {
        if let Some(path) = self.missing_file() {
            note(format!("there was no store at {}, so an empty one is made", path.display()));
        }
    }
}
