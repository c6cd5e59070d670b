//! Starts a dashboard, for `pipeline serve` and `pipeline run --listen`.

use std::io::{self, Write};

use clap::Args;

use crate::Error;
use crate::admin::{Access, Admin, ListenError, Server};

#[derive(Args)]
pub(super) struct AccessArgs {
    /// What clients must send as `Authorization: Bearer TOKEN`
    #[arg(long, env = "PIPELINE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A name by which browsers reach it through a proxy, such as jobs.example.com
    #[arg(long, value_name = "NAME")]
    host: Vec<String>,
}

impl AccessArgs {
    pub fn into_access(self) -> Access {
        let mut access = match self.token {
            Some(token) => Access::token(token),
            None => Access::unguarded(),
        };
        for host in self.host {
            access = access.host(host);
        }
        access
    }
}

/// Binds the dashboard's server, and tells the user its URL.
pub(super) async fn listen(admin: Admin, address: &str) -> Result<Server, Error> {
    let server = admin.listen(address).await.map_err(|error| match error {
        ListenError::Unguarded(_) => format!("{error}; give one with --token or PIPELINE_TOKEN"),
        ListenError::Io(_) => format!("{address}: {error}"),
        _ => error.to_string(),
    })?;
    writeln!(io::stderr(), "Listening on {}", server.url())?;
    Ok(server)
}
