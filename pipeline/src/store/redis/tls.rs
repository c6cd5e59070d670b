//! The TLS settings of a `rediss://` URL: whom to trust, which certificate to show, and which names to expect.

use std::error::Error;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::{fs, io};

use redis::RedisError;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{CertificateError, ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use super::node::HostPort;

/// The certificates that the operating system trusts, which are read once.
static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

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
        let builder = ClientConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| format!("TLS cannot be set up: {error}"))?
            .with_root_certificates(self.roots()?);
        let config = match (&self.cert, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (None, Some(_)) => return Err("`key` needs `cert`, the certificate that it belongs to".into()),
            (Some(cert), key) => {
                let chain = read_certificates(cert)?;
                let key = key.as_ref().unwrap_or(cert);
                let private_key = PrivateKeyDer::from_pem_slice(&read(key)?).map_err(|_| {
                    format!("`{key}` holds no unencrypted private key in PEM form; name one with `key`")
                })?;
                builder
                    .with_client_auth_cert(chain, private_key)
                    .map_err(|error| format!("the certificate `{cert}` cannot be used with the key `{key}`: {error}"))?
            }
        };
        Ok(Arc::new(config))
    }

    /// Returns the issuers to trust: those in the file `ca`, or else the system's.
    fn roots(&self) -> Result<Arc<RootCertStore>, String> {
        let Some(path) = &self.ca else {
            return Ok(SYSTEM_ROOTS.clone());
        };
        let mut roots = RootCertStore::empty();
        for certificate in read_certificates(path)? {
            roots.add(certificate).map_err(|error| format!("`{path}` holds a bad certificate: {error}"))?;
        }
        Ok(Arc::new(roots))
    }
}

/// Prefers the provider that the application has installed.
fn crypto_provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "it lacks post-quantum algorithms, but builds in a fraction of the time")]
    CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(rustls::crypto::ring::default_provider()))
}

fn read(path: &str) -> Result<Vec<u8>, String> {
    fs::read(path).map_err(|error| format!("cannot read `{path}`: {error}"))
}

fn read_certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(format!("`{path}` holds no certificate in PEM form")),
    }
}

/// Finds the TLS error that caused `error`, if there is one.
pub(super) fn cause(error: &RedisError) -> Option<&rustls::Error> {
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
