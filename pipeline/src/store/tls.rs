//! Loads the certificates and keys that connections to Redis and PostgreSQL use.

use std::fs;
use std::sync::{Arc, LazyLock};

use rustls::client::WantsClientCert;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{AlertDescription, ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};

/// The certificates that the operating system trusts, which are read once.
static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// What one kind of URL calls its TLS options, for error messages.
pub(super) struct OptionNames {
    /// The option that names the client's certificate.
    pub cert: &'static str,
    /// The option that names the client's private key.
    pub key: &'static str,
    /// Says which options decide whether the server's certificate is trusted.
    pub trust_advice: &'static str,
}

/// Starts a client's configuration, for TLS 1.2 and 1.3.
pub(super) fn config_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, String> {
    ClientConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| format!("TLS cannot be set up: {error}"))
}

/// Completes a configuration with the client certificate in the file `cert`, if there is one. The private key is in the
/// file `key`, or else beside the certificate.
pub(super) fn with_client_certificate(
    builder: ConfigBuilder<ClientConfig, WantsClientCert>,
    cert: Option<&str>,
    key: Option<&str>,
    names: &OptionNames,
) -> Result<ClientConfig, String> {
    match (cert, key) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (None, Some(_)) => Err(format!("`{}` needs `{}`, the certificate that it belongs to", names.key, names.cert)),
        (Some(cert), key) => {
            let chain = read_certificates(cert)?;
            let key = key.unwrap_or(cert);
            let private_key = PrivateKeyDer::from_pem_slice(&read(key)?).map_err(|_| {
                format!("`{key}` holds no unencrypted private key in PEM form; name one with `{}`", names.key)
            })?;
            builder
                .with_client_auth_cert(chain, private_key)
                .map_err(|error| format!("the certificate `{cert}` cannot be used with the key `{key}`: {error}"))
        }
    }
}

/// Returns the issuers to trust: those in the file at `path`, or else the system's.
pub(super) fn roots(path: Option<&str>) -> Result<Arc<RootCertStore>, String> {
    let Some(path) = path else {
        return Ok(SYSTEM_ROOTS.clone());
    };
    let mut roots = RootCertStore::empty();
    for certificate in read_certificates(path)? {
        roots.add(certificate).map_err(|error| format!("`{path}` holds a bad certificate: {error}"))?;
    }
    Ok(Arc::new(roots))
}

/// Prefers the provider that the application has installed.
pub(super) fn crypto_provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "it lacks post-quantum algorithms, but builds in a fraction of the time")]
    CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(rustls::crypto::ring::default_provider()))
}

/// Reads the certificates in a PEM file, which must hold at least one.
pub(super) fn read_certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(format!("`{path}` holds no certificate in PEM form")),
    }
}

fn read(path: &str) -> Result<Vec<u8>, String> {
    fs::read(path).map_err(|error| format!("cannot read `{path}`: {error}"))
}

/// Describes a TLS error that another attempt would meet again. Others, such as a damaged record, give `None`.
pub(super) fn permanent_problem(error: &rustls::Error, names: &OptionNames) -> Option<String> {
    use AlertDescription as Alert;
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage, PeerIncompatible};

    let advice = match error {
        InvalidCertificate(_) => format!("the server's certificate is not trusted; {}", names.trust_advice),
        AlertReceived(Alert::CertificateRequired | Alert::HandshakeFailure) => format!(
            "the server refused the handshake; if it wants a client certificate, name one with `{}` and `{}`",
            names.cert, names.key
        ),
        AlertReceived(
            Alert::AccessDenied
            | Alert::BadCertificate
            | Alert::CertificateExpired
            | Alert::CertificateRevoked
            | Alert::CertificateUnknown
            | Alert::DecryptError
            | Alert::UnknownCA
            | Alert::UnsupportedCertificate,
        ) => "the server refused the client certificate".to_owned(),
        AlertReceived(Alert::ProtocolVersion) | InvalidMessage(_) | PeerIncompatible(_) => {
            "the server speaks neither TLS 1.2 nor TLS 1.3".to_owned()
        }
        _ => return None,
    };
    Some(format!("{advice} ({error})"))
}
