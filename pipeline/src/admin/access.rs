//! Who may use the dashboard.

use std::fmt;
use std::net::IpAddr;

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{StatusCode, Uri};
use subtle::ConstantTimeEq;

use super::limits::TOKEN_CHARACTERS;
use super::refusal::Refusal;

const ADVICE: &str = "; behind a proxy, add its name with `--host` or `Access::host`";

/// Who may use the dashboard. Whatever is chosen, a web page from elsewhere cannot make a browser change anything.
#[derive(Clone)]
pub struct Access {
    token: Option<String>,
    hosts: Vec<Authority>,
}

impl Access {
    /// Whoever sends `Authorization: Bearer TOKEN`. The page asks for it.
    ///
    /// One of fewer than 8 characters, such as an unset variable gives, lets nobody in.
    pub fn token(token: impl Into<String>) -> Self {
        Self { token: Some(token.into().trim().into()), hosts: Vec::new() }
    }

    /// Whoever can connect. It is for a server that listens on loopback, or that has authentication of its own in
    /// front. A request must be addressed to `localhost`, a loopback address or a [host](Self::host).
    pub fn unguarded() -> Self {
        Self { token: None, hosts: Vec::new() }
    }

    /// Adds a name by which browsers reach it, such as `jobs.example.com`, with the port if their URL has one. That URL will do too.
    #[must_use]
    pub fn host(mut self, name: impl Into<String>) -> Self {
        let name = name.into();
        self.hosts.extend(name.parse::<Uri>().ok().and_then(|url| url.into_parts().authority));
        self
    }

    pub(super) fn has_token(&self) -> bool {
        self.token.is_some()
    }

    pub(super) fn has_unfit_token(&self) -> bool {
        let is_fit =
            |token: &String| token.len() >= TOKEN_CHARACTERS && token.bytes().all(|byte| (32..127).contains(&byte));
        !self.token.as_ref().is_none_or(is_fit)
    }

    /// Keeps out other sites' pages, also those whose name has been pointed at this machine.
    pub(super) fn check_site(&self, request: &Request) -> Result<(), Refusal> {
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let host = request.uri().authority().cloned().or_else(|| header(HOST)?.parse().ok());
        if self.token.is_none() && !host.as_ref().is_some_and(|host| is_loopback(host) || self.is_listed(host)) {
            let host = header(HOST).unwrap_or_default();
            return Err(Refusal::forbidden(format!(
                "without a token, it answers only to its own names, and {host:?} is none{ADVICE}"
            )));
        }
        let is_own = |origin: &str| {
            let origin = origin.parse::<Uri>().ok().filter(|uri| uri.scheme().is_some());
            origin
                .and_then(|uri| uri.into_parts().authority)
                .is_some_and(|origin| self.is_listed(&origin) || Some(origin) == host)
        };
        match header(ORIGIN) {
            Some(origin) if !request.method().is_safe() && !is_own(origin) => {
                Err(Refusal::forbidden(format!("the request comes from {origin:?}, which is another site{ADVICE}")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_token(&self, request: &Request) -> Result<(), Refusal> {
        let Some(token) = &self.token else { return Ok(()) };
        let given = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, given)| given.trim());
        let problem = match given {
            _ if self.has_unfit_token() => &super::ListenError::UnfitToken.to_string(),
            Some(given) if given.as_bytes().ct_eq(token.as_bytes()).into() => return Ok(()),
            Some(_) => "the token is wrong",
            None => "it needs the header `Authorization: Bearer TOKEN`",
        };
        Err(Refusal(StatusCode::UNAUTHORIZED, problem.into()))
    }

    fn is_listed(&self, authority: &Authority) -> bool {
        self.hosts.contains(authority)
    }
}

fn is_loopback(authority: &Authority) -> bool {
    let name = authority.host();
    name.eq_ignore_ascii_case("localhost")
        || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Leaves the token out.
impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").field("has_token", &self.has_token()).field("hosts", &self.hosts).finish()
    }
}
