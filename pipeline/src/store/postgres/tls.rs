//! The TLS settings of a `postgres://` URL, which mean what they mean in libpq.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::store::tls::{self, OptionNames};

pub(super) const OPTION_NAMES: OptionNames = OptionNames {
    cert: "sslcert",
    key: "sslkey",
    trust_advice: "`sslrootcert` names its issuer, and `sslmode=verify-full` needs the URL's host among its names",
};

/// The value of `sslrootcert` that stands for the operating system's certificates.
const SYSTEM: &str = "system";

/// The values of `sslmode`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// The URL's options `sslrootcert`, `sslcert` and `sslkey`, which are paths.
#[derive(Clone)]
pub(super) struct TlsOptions {
    pub root_cert: Option<String>,
    pub cert: Option<String>,
    pub key: Option<String>,
}

/// The TLS options of a URL, checked by having been loaded once.
#[derive(Clone)]
pub(super) struct TlsConfig {
    mode: Mode,
    options: TlsOptions,
    /// The connector that the files gave when the URL was parsed.
    initial: MakeRustlsConnect,
}

impl TlsConfig {
    /// Reads the value of `sslmode`, and the files. An error says which option is wrong.
    pub fn new(mode: Option<&str>, mut options: TlsOptions) -> Result<Self, String> {
        let trusts_system = options.root_cert.as_deref() == Some(SYSTEM);
        let mode = match mode {
            None if trusts_system => Mode::VerifyFull,
            Some("disable") => Mode::Disable,
            Some("allow") => Mode::Allow,
            None | Some("prefer") => Mode::Prefer,
            Some("require") => Mode::Require,
            Some("verify-ca") => Mode::VerifyCa,
            Some("verify-full") => Mode::VerifyFull,
            Some(_) => {
                return Err("`sslmode` is `disable`, `allow`, `prefer`, `require`, `verify-ca` or `verify-full`".into());
            }
        };
        // Anybody can get a certificate from a public issuer, so such a certificate proves nothing without its name.
        if trusts_system && mode != Mode::VerifyFull {
            return Err("`sslrootcert=system` needs `sslmode=verify-full`".into());
        }
        if mode == Mode::VerifyCa && options.root_cert.is_none() {
            return Err("`sslmode=verify-ca` needs `sslrootcert`, the file of the issuers to trust".into());
        }
        if mode == Mode::Disable {
            options = TlsOptions { root_cert: None, cert: None, key: None };
        }
        Ok(Self { mode, initial: options.load(mode)?, options })
    }

    /// Returns how to connect over TCP, and how to try once more if the server refuses that.
    pub fn attempts(&self) -> (SslMode, Option<SslMode>) {
        match self.mode {
            Mode::Disable => (SslMode::Disable, None),
            Mode::Allow => (SslMode::Disable, Some(SslMode::Require)),
            Mode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => (SslMode::Require, None),
        }
    }

    /// Reads the files again, so that a long-running process picks up renewed certificates. If they are missing or
    /// half replaced, the initial connector serves.
    pub async fn connector(&self) -> MakeRustlsConnect {
        if self.options.root_cert.is_none() && self.options.cert.is_none() {
            return self.initial.clone();
        }
        let (options, mode) = (self.options.clone(), self.mode);
        match tokio::task::spawn_blocking(move || options.load(mode)).await {
            Ok(Ok(connector)) => connector,
            _ => self.initial.clone(),
        }
    }
}

impl TlsOptions {
    /// Reads the files that the options name, and builds a connector.
    fn load(&self, mode: Mode) -> Result<MakeRustlsConnect, String> {
        let root_file = self.root_cert.as_deref().filter(|path| *path != SYSTEM);
        let checks_name = mode == Mode::VerifyFull;
        let verifier = Verifier {
            roots: (checks_name || root_file.is_some()).then(|| tls::roots(root_file)).transpose()?,
            root_certificates: root_file.map(tls::read_certificates).transpose()?.unwrap_or_default(),
            checks_name,
            algorithms: tls::crypto_provider().signature_verification_algorithms,
        };
        let builder = tls::config_builder()?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let config = tls::with_client_certificate(builder, self.cert.as_deref(), self.key.as_deref(), &OPTION_NAMES)?;
        Ok(MakeRustlsConnect::new(config))
    }
}

/// Checks as much of a server's certificate as `sslmode` asks for. The handshake's signature is always checked.
#[derive(Debug)]
struct Verifier {
    /// The issuers to trust. Without them, any issuer will do.
    roots: Option<Arc<RootCertStore>>,
    /// The certificates in the file `sslrootcert`.
    root_certificates: Vec<CertificateDer<'static>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        let certificate = ParsedCertificate::try_from(end_entity)?;
        let is_root = self.root_certificates.iter().any(|root| root == end_entity);
        match verify_server_cert_signed_by_trust_anchor(&certificate, roots, intermediates, now, self.algorithms.all) {
            // `openssl req -x509` marks a self-signed certificate as an issuer's, and rustls refuses that from a server
            // once it has checked the dates. libpq accepts the certificate if `sslrootcert` holds it.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if is_root => {}
            result => result?,
        }
        if self.checks_name {
            verify_server_name(&certificate, server_name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
