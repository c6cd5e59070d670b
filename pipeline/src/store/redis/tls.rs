//! The TLS settings of a `rediss://` URL: whom to trust, which certificate to show, and which names to expect.

use std::error::Error;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use redis::RedisError;
use rustls::pki_types::ServerName;
use rustls::{CertificateError, ClientConfig};
use tokio_rustls::TlsConnector;

use super::node::HostPort;
use crate::store::tls::{self, OptionNames};

const OPTION_NAMES: OptionNames = OptionNames {
    cert: "cert",
    key: "key",
    trust_advice: "`ca` names its issuer, and `tls-name` the name that it holds",
};

/// The URL's options `ca`, `cert` and `key`, which are paths, and `tls-name`.
#[derive(Clone, Default)]
pub(super) struct TlsOptions {
    pub ca: Option<String>,
    pub cert: Option<String>,
    pub key: Option<String>,
    pub name: Option<String>,
}

/// The TLS options of a URL, checked by having been loaded once.
#[derive(Clone)]
pub(super) struct TlsConfig {
    options: TlsOptions,
    /// The configuration that the files gave when the URL was parsed.
    initial: Arc<ClientConfig>,
}

impl TlsConfig {
    /// Reads the files. An error says which option is wrong.
    pub fn new(options: TlsOptions) -> Result<Self, String> {
        if options.name.as_deref().is_some_and(|name| ServerName::try_from(name).is_err()) {
            return Err("`tls-name` is a host's name or IP address, without a port".into());
        }
        Ok(Self { initial: options.load()?, options })
    }

    /// Reads the files again, so that a long-running process picks up renewed certificates. If they are missing or
    /// half replaced, the initial configuration serves.
    pub async fn connector(&self) -> TlsConnector {
        let options = self.options.clone();
        match tokio::task::spawn_blocking(move || options.load()).await {
            Ok(Ok(config)) => config.into(),
            _ => self.initial.clone().into(),
        }
    }

    /// Lists the names for which the certificate of `node` may be valid, in the order in which to try them.
    ///
    /// Sentinels and clusters announce servers by IP address, while certificates usually hold DNS names. A server that
    /// was announced like that may therefore also have the name of one of the hosts in the URL, which are `configured`.
    pub fn names(&self, node: &HostPort, configured: &[HostPort]) -> Vec<ServerName<'static>> {
        let is_ip = |host: &str| host.parse::<IpAddr>().is_ok();
        let mut hosts = Vec::new();
        hosts.extend(self.options.name.as_deref());
        if is_ip(&node.0) && !configured.contains(node) {
            hosts.extend(configured.iter().map(|(host, _)| host.as_str()).filter(|host| !is_ip(host)));
        }
        hosts.push(&node.0);
        hosts.into_iter().filter_map(|host| ServerName::try_from(host.to_owned()).ok()).collect()
    }
}

impl TlsOptions {
    /// Reads the files that the options name, and builds a client's configuration.
    fn load(&self) -> Result<Arc<ClientConfig>, String> {
        let builder = tls::config_builder()?.with_root_certificates(tls::roots(self.ca.as_deref())?);
        tls::with_client_certificate(builder, self.cert.as_deref(), self.key.as_deref(), &OPTION_NAMES).map(Arc::new)
    }
}

/// Describes the TLS error that caused `error`, if another attempt would meet it again.
pub(super) fn permanent_problem(error: &RedisError) -> Option<String> {
    tls::permanent_problem(cause(error)?, &OPTION_NAMES)
}

/// Finds the TLS error that caused `error`, if there is one.
fn cause(error: &RedisError) -> Option<&rustls::Error> {
    let source = error.source()?;
    let io_error: &io::Error = match source.downcast_ref::<Arc<dyn Error + Send + Sync>>() {
        Some(shared) => shared.downcast_ref()?,
        None => source.downcast_ref()?,
    };
    io_error.get_ref()?.downcast_ref()
}

/// Whether a certificate was refused only because it is for another name.
pub(super) fn is_wrong_name(error: &RedisError) -> bool {
    use CertificateError::{NotValidForName, NotValidForNameContext};
    matches!(cause(error), Some(rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })))
}
