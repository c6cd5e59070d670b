//! Certificates for the tests of TLS, which `openssl` makes.

use std::process::Command;

use tempfile::TempDir;

/// A certificate authority, with the files of what it has issued. Its own certificate is `ca.pem`.
pub struct Authority(TempDir);

impl Authority {
    pub fn new() -> Self {
        let authority = Self(tempfile::tempdir().unwrap());
        authority.make("ca", "");
        authority
    }

    /// Issues a certificate for a subject such as `DNS:localhost`, and returns its path and that of its key. Its common
    /// name is `name`.
    pub fn issue(&self, name: &str, subject: &str) -> (String, String) {
        let extensions = format!("-addext subjectAltName={subject} -addext basicConstraints=CA:FALSE");
        self.make(name, &format!("-CA ca.pem -CAkey ca.key {extensions}"))
    }

    /// Like [`Self::issue`], but the certificate signs itself.
    pub fn self_signed(&self, name: &str, subject: &str) -> (String, String) {
        self.make(name, &format!("-addext subjectAltName={subject}"))
    }

    /// Returns the path of one of the authority's files.
    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }

    fn make(&self, name: &str, options: &str) -> (String, String) {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -keyout {name}.key -out {name}.pem {options}"
        );
        let made = Command::new("openssl").args(arguments.split_whitespace()).current_dir(&self.0).output().unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        (self.path(&format!("{name}.pem")), self.path(&format!("{name}.key")))
    }
}

impl Default for Authority {
    fn default() -> Self {
        Self::new()
    }
}
