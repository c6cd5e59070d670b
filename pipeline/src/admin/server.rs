//! The dashboard's own HTTP server.

use std::net::SocketAddr;
use std::sync::Arc;
use std::{fmt, io};

use tokio::net::{TcpListener, ToSocketAddrs};

use super::access::InvalidToken;
use super::state::AppState;
use super::{routes, transfer};

/// A dashboard that is bound to its address, from [`Admin::listen`](super::Admin::listen).
#[must_use = "a server answers nothing until it is run"]
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    state: Arc<AppState>,
}

/// Why [`Admin::listen`](super::Admin::listen) failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ListenError {
    /// The address is not a loopback address and there is no token, so anyone who can reach it could use the dashboard.
    #[error("{0} is not a loopback address, so the dashboard needs a token")]
    Unguarded(SocketAddr),
    /// The token is so short that it could be guessed, or has characters that a header cannot carry.
    #[error("{}", InvalidToken)]
    UnfitToken,
    /// The address cannot be resolved or bound.
    #[error("the dashboard cannot listen: {0}")]
    Io(#[from] io::Error),
}

impl Server {
    pub(super) async fn bind(state: AppState, address: impl ToSocketAddrs) -> Result<Self, ListenError> {
        let addresses: Vec<_> = tokio::net::lookup_host(address).await?.collect();
        if !state.access.has_token()
            && let Some(&exposed) = addresses.iter().find(|address| !address.ip().is_loopback())
        {
            return Err(ListenError::Unguarded(exposed));
        }
        if state.access.has_invalid_token() {
            return Err(ListenError::UnfitToken);
        }
        state.ensure_job_event_task();
        let listener = TcpListener::bind(&addresses[..]).await?;
        Ok(Self { address: listener.local_addr()?, listener, state: Arc::new(state) })
    }

    /// Returns the URL at which the server listens, such as `http://127.0.0.1:8080`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Serves until the future given to [`Admin::until`](super::Admin::until) completes, and then gives open requests
    /// five more seconds.
    ///
    /// The server closes a connection whose client neither sends nor reads for
    /// [`CLIENT_TIMEOUT`](super::limits::CLIENT_TIMEOUT).
    ///
    /// # Errors
    ///
    /// No error is returned at present: a failure to accept is retried, and a broken connection affects only its client.
    pub async fn run(self) -> io::Result<()> {
        let shutdown = self.state.shutdown.clone();
        transfer::serve(self.listener, routes::router(self.state), shutdown).await;
        Ok(())
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&self.address).finish()
    }
}
