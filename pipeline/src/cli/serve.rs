//! `pipeline serve`.

use std::io::{self, Write};
use std::time::Duration;

use clap::Args;

use super::jobs::Store;
use crate::admin::{Access, Admin, ListenError, Server};
use crate::jobs::Queue;
use crate::query::Operators;
use crate::{Error, stop_signal};

pub(super) const EXAMPLES: &str = "\
Examples:
  pipeline serve --store jobs.db
  PIPELINE_TOKEN=$(cat token) pipeline serve --listen 0.0.0.0:8080 --read-only";

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    store: Store,
    /// Where to listen. Any address but loopback needs a token
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: String,
    /// Refuse all changes
    #[arg(long)]
    read_only: bool,
    #[command(flatten)]
    guard: Guard,
}

#[derive(Args)]
pub(super) struct Guard {
    /// What clients must send as `Authorization: Bearer TOKEN`
    #[arg(long, env = "PIPELINE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A name by which browsers reach it through a proxy, such as jobs.example.com
    #[arg(long, value_name = "NAME")]
    host: Vec<String>,
}

impl Guard {
    pub fn admin(self) -> Admin {
        Admin::new(self.host.into_iter().fold(self.token.map_or(Access::unguarded(), Access::token), Access::host))
    }
}

pub(super) async fn listen(admin: Admin, address: &str) -> Result<Server, Error> {
    let server = admin.listen(address).await.map_err(|error| match error {
        ListenError::Unguarded(_) => format!("{error}; give one with --token or PIPELINE_TOKEN"),
        ListenError::Io(_) => format!("{address}: {error}"),
        _ => error.to_string(),
    })?;
    writeln!(io::stderr(), "Listening on {}", server.url())?;
    Ok(server)
}

pub(super) async fn run(arguments: Arguments, operators: Operators) -> Result<(), Error> {
    let Arguments { store, listen: address, read_only, guard } = arguments;
    if let Some(path) = store.missing_file().filter(|_| read_only) {
        return Err(format!("there is no store at {}", path.display()).into());
    }
    store.note_if_new();
    // A client would rather hear of an outage than wait for its end.
    let queue = Queue::open(store.store).patience(Duration::from_secs(3)).await?;
    let admin = guard.admin().queue(&queue).operators(operators).until(stop_signal()?);
    Ok(listen(if read_only { admin.read_only() } else { admin }, &address).await?.run().await?)
}
