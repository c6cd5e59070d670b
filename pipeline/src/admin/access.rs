//! Decides who may use the dashboard, by token, host and origin.

use std::fmt;
use std::net::IpAddr;

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{StatusCode, Uri};
use subtle::ConstantTimeEq;

use super::error::ApiError;
use super::limits::TOKEN_CHARACTERS;

/// Ends the message for a request whose host or origin is unknown.
const PROXY_HINT: &str = "; behind a proxy, add its name with `--host` or `Access::host`";

/// Says who may use the dashboard. Under any setting, a page from another site cannot make a browser change anything.
#[derive(Clone)]
pub struct Access {
    token: Option<String>,
    hosts: Vec<Authority>,
}

/// The configured token is too short, or cannot be sent in a header.
#[derive(Debug, thiserror::Error)]
#[error("the dashboard's token must be at least {TOKEN_CHARACTERS} printable ASCII characters")]
pub(super) struct InvalidToken;

impl Access {
    /// Admits whoever sends `Authorization: Bearer TOKEN`. The page asks its user for the token.
    ///
    /// A token of fewer than 8 characters, such as an unset variable gives, lets nobody in.
    pub fn token(token: impl Into<String>) -> Self {
        Self { token: Some(token.into().trim().into()), hosts: Vec::new() }
    }

    /// Admits whoever can connect.
    ///
    /// Use this for a server that listens on loopback, or that has authentication of its own in front. A request must
    /// be addressed to `localhost`, a loopback address or a [host](Self::host).
    pub fn unguarded() -> Self {
        Self { token: None, hosts: Vec::new() }
    }

    /// Adds a name by which browsers reach the dashboard, such as `jobs.example.com`.
    ///
    /// Include the port if the browsers' URL has one. The whole URL is accepted too.
    #[must_use]
    pub fn host(mut self, name: impl Into<String>) -> Self {
        if let Ok(url) = name.into().parse::<Uri>()
            && let Some(authority) = url.authority()
        {
            self.hosts.push(authority.clone());
        }
        self
    }

    pub(super) fn has_token(&self) -> bool {
        self.token.is_some()
    }

    pub(super) fn has_invalid_token(&self) -> bool {
        let Some(token) = &self.token else { return false };
        token.len() < TOKEN_CHARACTERS || !token.bytes().all(|byte| matches!(byte, b' '..=b'~'))
    }

    /// Refuses requests from other sites' pages: by `Host` against DNS rebinding, and by `Origin` against forgery.
    pub(super) fn check_site(&self, request: &Request) -> Result<(), ApiError> {
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let host = request.uri().authority().cloned().or_else(|| header(HOST)?.parse().ok());
        let is_known_host = host.as_ref().is_some_and(|host| is_loopback(host) || self.hosts.contains(host));
        if self.token.is_none() && !is_known_host {
            let host = header(HOST).unwrap_or_default();
            return Err(ApiError::forbidden(format!(
                "without a token, it answers only to its own names, and {host:?} is none{PROXY_HINT}"
            )));
        }
        if let Some(origin) = header(ORIGIN)
            && !request.method().is_safe()
            && !self.is_own_origin(origin, host.as_ref())
        {
            let message = format!("the request comes from {origin:?}, which is another site{PROXY_HINT}");
            return Err(ApiError::forbidden(message));
        }
        Ok(())
    }

    /// Returns whether `origin` is a URL that names the request's own host or a listed one.
    fn is_own_origin(&self, origin: &str, host: Option<&Authority>) -> bool {
        let Ok(origin) = origin.parse::<Uri>() else { return false };
        let Some(authority) = origin.authority() else { return false };
        origin.scheme().is_some() && (self.hosts.contains(authority) || Some(authority) == host)
    }

    /// Refuses a request without the right bearer token. Every request passes if no token is configured.
    pub(super) fn check_token(&self, request: &Request) -> Result<(), ApiError> {
        let Some(token) = &self.token else { return Ok(()) };
        if self.has_invalid_token() {
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, InvalidToken));
        }
        let message = match bearer_token(request) {
            Some(sent) if sent.as_bytes().ct_eq(token.as_bytes()).into() => return Ok(()),
            Some(_) => "the token is wrong",
            None => "it needs the header `Authorization: Bearer TOKEN`",
        };
        Err(ApiError::new(StatusCode::UNAUTHORIZED, message))
    }
}

fn bearer_token(request: &Request) -> Option<&str> {
    let (scheme, token) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

fn is_loopback(authority: &Authority) -> bool {
    let name = authority.host();
    name.eq_ignore_ascii_case("localhost")
        || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Leaves the token out, so that it cannot reach a log.
impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").field("has_token", &self.has_token()).field("hosts", &self.hosts).finish()
    }
}
