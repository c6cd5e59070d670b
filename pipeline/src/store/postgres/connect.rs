//! Opens a connection to the first host of an address that accepts one.

use std::future::poll_fn;
use std::sync::Arc;

use tokio::sync::Notify;
use tokio_postgres::config::SslMode;
use tokio_postgres::{AsyncMessage, Client, Error};

use super::address::{Host, PostgresAddress};
use super::errors::may_depend_on_tls;
use crate::store::StoreError;

impl PostgresAddress {
    /// Connects and logs in, and spawns the connection's task on the current runtime. That task calls `notify_one` on
    /// `notified` for each notification, and ends after the client is dropped.
    ///
    /// As in libpq, a host that is unavailable is passed over, and a refused login ends the search.
    pub async fn connect(&self, notified: Option<Arc<Notify>>) -> Result<Client, StoreError> {
        let mut reasons = Vec::new();
        for host in &self.hosts {
            let connecting = self.connect_to(host, notified.as_ref());
            // The driver's own timeout covers only the TCP handshake, and not a server that accepts and then hangs.
            let result = match self.connect_timeout {
                Some(limit) => tokio::time::timeout(limit, connecting).await.map_err(|_| limit),
                None => Ok(connecting.await),
            };
            let reason = match result {
                Ok(Ok(client)) => return Ok(client),
                Ok(Err(error)) => match self.classify(&error) {
                    StoreError::Unavailable { reason, .. } => reason,
                    permanent => return Err(permanent),
                },
                Err(limit) => format!("the server did not accept a connection within {limit:?}"),
            };
            reasons.push(if self.hosts.len() > 1 { format!("{host}: {reason}") } else { reason });
        }
        Err(StoreError::Unavailable { store: self.name(), reason: reasons.join("; ") })
    }

    /// Connects to one host. With `sslmode=allow` or `prefer`, a refusal is followed by an attempt the other way.
    async fn connect_to(&self, host: &Host, notified: Option<&Arc<Notify>>) -> Result<Client, Error> {
        // libpq ignores `sslmode` on a Unix socket, where the server offers no TLS.
        let (first, second) = if host.is_unix_socket() { (SslMode::Disable, None) } else { self.tls.attempts() };
        let refusal = match self.attempt(host, first, notified).await {
            Ok(client) => return Ok(client),
            Err(refusal) => refusal,
        };
        let Some(second) = second.filter(|_| may_depend_on_tls(&refusal)) else {
            return Err(refusal);
        };
        match self.attempt(host, second, notified).await {
            // If both ways are refused, the first refusal is about the way that the URL prefers.
            Err(error) if error.code().is_none() || may_depend_on_tls(&error) => match self.classify(&error) {
                StoreError::Unavailable { .. } => Err(error),
                _ => Err(refusal),
            },
            result => result,
        }
    }

    async fn attempt(&self, host: &Host, mode: SslMode, notified: Option<&Arc<Notify>>) -> Result<Client, Error> {
        let mut config = self.config.clone();
        config.host(&host.name).port(host.port).ssl_mode(mode);
        let (client, mut connection) = config.connect(self.tls.connector().await).await?;
        let notified = notified.cloned();
        tokio::spawn(async move {
            // An error ends the loop, and the client then finds the connection closed.
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                if let (AsyncMessage::Notification(_), Some(notified)) = (message, &notified) {
                    notified.notify_one();
                }
            }
        });
        Ok(client)
    }
}
