//! The URL of a Redis server, a cluster or a group of sentinels.

use redis::{ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo};

use super::node::{HostPort, parse_node};
use super::tls::{TlsConfig, TlsOptions};
use crate::store::StoreError;

/// The options that a URL may have, for the message about an unknown one.
const OPTIONS: &str =
    "`durability`, `namespace`, `node`, `sentinel`, `sentinel-password`, `ca`, `cert`, `key` and `tls-name`";

/// A `redis://` or `rediss://` URL. It has no `Debug`, as it holds passwords.
#[derive(Clone)]
pub(crate) struct RedisAddress {
    /// The URL's host, and then each `node`.
    pub nodes: Vec<HostPort>,
    /// The hash tag that starts the name of every key.
    pub namespace: String,
    /// Whether a server without an append-only file is refused.
    pub needs_durability: bool,
    /// The name under which the nodes, as sentinels, know the master.
    pub sentinel: Option<String>,
    pub(super) database: i64,
    pub(super) tls: Option<TlsConfig>,
    /// The user and password. The database in it is always 0, because a connection selects its database itself.
    login: RedisConnectionInfo,
    sentinel_password: Option<String>,
}

/// What a node is to us, which decides how we log in to it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NodeRole {
    Server,
    Sentinel,
}

impl RedisAddress {
    /// Reads a URL with its options. An error never repeats a password.
    pub fn parse(text: &str) -> Result<Self, StoreError> {
        let wrong = |problem: &str| StoreError::Address(problem.to_owned());
        let malformed = || {
            wrong(
                "expected `redis://[USER:PASSWORD@]HOST[:PORT][/DB]`, with any of `/?#@` in a password percent-encoded",
            )
        };
        let mut url = redis::parse_redis_url(text).ok_or_else(malformed)?;
        if url.fragment().is_some() || url.path().contains('@') || url.query().is_some_and(|query| query.contains('@'))
        {
            return Err(malformed());
        }
        let options: Vec<_> = url.query_pairs().into_owned().collect();
        url.set_query(None);
        let info = url.into_connection_info().map_err(|_| malformed())?;
        let (first, uses_tls) = match info.addr().clone() {
            ConnectionAddr::Tcp(host, port) => ((host, port), false),
            ConnectionAddr::TcpTls { host, port, .. } => ((host, port), true),
            _ => return Err(malformed()),
        };

        let mut address = Self {
            nodes: vec![first],
            namespace: "pipeline".to_owned(),
            needs_durability: true,
            sentinel: None,
            database: info.redis_settings().db(),
            tls: None,
            login: info.redis_settings().clone().set_db(0),
            sentinel_password: None,
        };
        let mut tls = TlsOptions::default();
        for (key, value) in options {
            match key.as_str() {
                "durability" if value == "none" => address.needs_durability = false,
                "durability" => return Err(wrong("`durability` can only be `none`")),
                "namespace" if !value.is_empty() && !value.contains(['{', '}']) => address.namespace = value,
                "namespace" => return Err(wrong("a `namespace` is not empty, and has no braces")),
                "node" => address.nodes.push(parse_node(&value).ok_or_else(|| wrong("a `node` is `HOST:PORT`"))?),
                "sentinel" => address.sentinel = Some(value),
                "sentinel-password" => address.sentinel_password = Some(value),
                "ca" | "cert" | "key" | "tls-name" if !uses_tls => {
                    return Err(wrong(&format!("`{key}` is for `rediss://`")));
                }
                "ca" => tls.ca = Some(value),
                "cert" => tls.cert = Some(value),
                "key" => tls.key = Some(value),
                "tls-name" => tls.name = Some(value),
                _ => return Err(wrong(&format!("the URL has an unknown option; it takes {OPTIONS}"))),
            }
        }
        if uses_tls {
            address.tls = Some(TlsConfig::new(tls).map_err(StoreError::Address)?);
        }
        Ok(address)
    }

    /// Names the store in messages.
    pub fn name(&self) -> String {
        let (host, port) = &self.nodes[0];
        format!("redis://{host}:{port}")
    }

    /// Returns the credentials for a node in that role.
    pub(super) fn login(&self, role: NodeRole) -> RedisConnectionInfo {
        match (role, &self.sentinel_password) {
            (NodeRole::Server, _) => self.login.clone(),
            (NodeRole::Sentinel, Some(password)) => RedisConnectionInfo::default().set_password(password),
            (NodeRole::Sentinel, None) => RedisConnectionInfo::default(),
        }
    }
}
