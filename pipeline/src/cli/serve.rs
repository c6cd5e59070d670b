//! `pipeline serve`: serves the dashboard and the REST API of a job store.

use std::time::Duration;

use clap::Args;

use super::dashboard::{self, AccessArgs};
use super::store::StoreArgs;
use crate::admin::Admin;
use crate::jobs::Queue;
use crate::query::Operators;
use crate::{Error, stop_signal};

pub(super) const EXAMPLES: &str = "\
Examples:
  pipeline serve --store jobs.db
  PIPELINE_TOKEN=$(cat token) pipeline serve --listen 0.0.0.0:8080 --read-only";

#[derive(Args)]
pub(super) struct ServeArgs {
    #[command(flatten)]
    store: StoreArgs,
    /// Where to listen. Any address but loopback needs a token
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: String,
    /// Refuse all changes
    #[arg(long)]
    read_only: bool,
    #[command(flatten)]
    access: AccessArgs,
}

pub(super) async fn run(arguments: ServeArgs, operators: Operators) -> Result<(), Error> {
    let ServeArgs { store, listen, read_only, access } = arguments;
    if read_only && let Some(path) = store.missing_file() {
        return Err(format!("there is no store at {}", path.display()).into());
    }
    store.note_if_new();
    // A client would rather hear of an outage than wait for its end.
    let queue = Queue::open(store.store).patience(Duration::from_secs(3)).await?;
    let mut admin = Admin::new(access.into_access()).queue(&queue).operators(operators).until(stop_signal()?);
    if read_only {
        admin = admin.read_only();
    }
    let server = dashboard::listen(admin, &listen).await?;
    Ok(server.run().await?)
}
