//! Sorts the errors of PostgreSQL into temporary ones, which callers retry, and permanent ones.

use std::error::Error as _;
use std::io;

use tokio_postgres::Error;
use tokio_postgres::error::SqlState;

use super::address::PostgresAddress;
use super::tls::OPTION_NAMES;
use crate::store::{StoreError, tls};

/// The class of SQLSTATE for failed connections. PgBouncer gives its own errors a code of this class.
const CONNECTION_EXCEPTION_CLASS: &str = "08";

/// The other codes with which a server refuses a statement for the time being.
const TRANSIENT_CODES: [&str; 16] = [
    "25006", // read_only_sql_transaction, as on a standby
    "25P03", // idle_in_transaction_session_timeout
    "25P04", // transaction_timeout
    "40001", // serialization_failure
    "40003", // statement_completion_unknown
    "40P01", // deadlock_detected
    "53000", // insufficient_resources
    "53200", // out_of_memory
    "53300", // too_many_connections
    "55P03", // lock_not_available
    "57000", // operator_intervention
    "57014", // query_canceled
    "57P01", // admin_shutdown
    "57P02", // crash_shutdown
    "57P03", // cannot_connect_now, during start-up, shutdown and recovery
    "57P05", // idle_session_timeout
];

impl PostgresAddress {
    /// Turns an error into the [`StoreError`] that tells callers whether to retry.
    pub fn classify(&self, error: &Error) -> StoreError {
        classify(self.name(), error)
    }
}

/// Sorts an error of the driver. `store` names the store in the result.
pub(crate) fn classify(store: String, error: &Error) -> StoreError {
    if let Some(error) = error.as_db_error() {
        return classify_code(store, error.code().code(), error.message(), error.hint());
    }
    if let Some(reason) = tls_cause(error).and_then(|cause| tls::permanent_problem(cause, &OPTION_NAMES)) {
        return StoreError::Failed { store, reason };
    }
    let reason = match error.source() {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    };
    // The driver also uses `io::Error` for messages that it cannot encode or decode.
    let is_network_error = io_cause(error)
        .is_some_and(|cause| !matches!(cause.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData));
    if error.is_closed() || is_network_error || tls_cause(error).is_some() {
        StoreError::Unavailable { store, reason }
    } else {
        StoreError::Failed { store, reason }
    }
}

/// Sorts an error of the server by its SQLSTATE, since a server may translate its messages. The error's detail is left
/// out, because it may quote a row.
pub(crate) fn classify_code(store: String, code: &str, message: &str, hint: Option<&str>) -> StoreError {
    let reason = match hint {
        Some(hint) => format!("{message} (SQLSTATE {code}). {hint}"),
        None => format!("{message} (SQLSTATE {code})"),
    };
    if code.starts_with(CONNECTION_EXCEPTION_CLASS) || TRANSIENT_CODES.contains(&code) {
        StoreError::Unavailable { store, reason }
    } else if code == SqlState::DISK_FULL.code() {
        StoreError::Full { store, reason }
    } else {
        StoreError::Failed { store, reason }
    }
}

/// Whether a connection failed in a way that may depend on whether it used TLS: in the handshake, or by `pg_hba.conf`.
pub(super) fn may_depend_on_tls(error: &Error) -> bool {
    tls_cause(error).is_some() || error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

fn io_cause(error: &Error) -> Option<&io::Error> {
    error.source()?.downcast_ref()
}

fn tls_cause(error: &Error) -> Option<&rustls::Error> {
    io_cause(error)?.get_ref()?.downcast_ref()
}
