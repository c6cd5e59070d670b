//! What librdkafka reports about a client's connections, and which of its errors end a run.

use std::fmt::Display;
use std::sync::{Arc, Mutex};

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel as Level;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode as Code;

use crate::core::lock;

/// A login counts as refused once it has failed this many times more than connections were lost.
const REFUSED_LOGINS: i32 = 2;

/// Collects what librdkafka logs about one client. librdkafka calls it as the client's context.
#[derive(Clone, Default)]
pub(super) struct Diagnostics(Arc<Mutex<ConnectionReports>>);

/// What has been reported since the broker last answered.
#[derive(Default)]
struct ConnectionReports {
    /// Why a connection last failed. A call that times out does not say.
    last_failure: Option<String>,
    /// The failures to log in, less the connections that were lost.
    ///
    /// librdkafka has one code for a wrong password and for a connection that is lost during the SASL handshake. But it
    /// also logs each loss on its own, as a `FAIL` below the level of an error or as a `REQTMOUT`.
    unexplained_logins: i32,
    log_lines: u64,
}

impl Diagnostics {
    /// Describes an error together with the last failure of a connection.
    pub fn explain(&self, error: impl Display) -> String {
        match &lock(&self.0).last_failure {
            Some(reason) => format!("{error}; {reason}"),
            None => error.to_string(),
        }
    }

    /// Returns whether the broker refuses the login, as opposed to dropping connections.
    pub fn is_login_refused(&self) -> bool {
        lock(&self.0).unexplained_logins >= REFUSED_LOGINS
    }

    /// Returns how many lines librdkafka has logged since the broker last answered.
    pub fn log_lines(&self) -> u64 {
        lock(&self.0).log_lines
    }

    /// Notes that the broker has answered, so that earlier trouble is not blamed for later errors. The client's queue has
    /// to be empty, because log lines overtake the errors that they explain.
    pub fn note_answer(&self) {
        *lock(&self.0) = ConnectionReports::default();
    }

    /// Returns whether a consumer's error would come again. After any other error, librdkafka connects and fetches
    /// again by itself.
    pub fn is_permanent(&self, error: &KafkaError) -> bool {
        match error.rdkafka_error_code() {
            _ if matches!(error, KafkaError::MessageConsumptionFatal(_)) => true,
            Some(Code::Authentication) => self.is_login_refused(),
            Some(
                Code::Fatal
                | Code::TopicAuthorizationFailed
                | Code::UnknownTopic
                | Code::UnknownPartition
                | Code::NotImplemented
                | Code::BadCompression,
            ) => true,
            _ => false,
        }
    }
}

impl ClientContext for Diagnostics {
    fn log(&self, level: Level, facility: &str, message: &str) {
        tracing::debug!(target: "pipeline", ?level, "librdkafka: {message}");
        let mut reports = lock(&self.0);
        reports.log_lines += 1;
        if facility == "FAIL" {
            reports.last_failure = Some(message.split_once("]: ").map_or(message, |(_thread, reason)| reason).into());
        }
        if matches!((facility, level), ("FAIL", Level::Warning | Level::Info) | ("REQTMOUT", Level::Warning)) {
            reports.unexplained_logins = reports.unexplained_logins.saturating_sub(1);
        }
    }

    /// Counts the failed logins. Other errors are ignored here, since a consumer's caller gets each just afterwards.
    fn error(&self, error: KafkaError, _: &str) {
        if error.rdkafka_error_code() == Some(Code::Authentication) {
            lock(&self.0).unexplained_logins += 1;
        }
    }
}

impl ConsumerContext for Diagnostics {}
