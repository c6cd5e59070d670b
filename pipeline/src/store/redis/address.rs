use std::fs;

use redis::{
    Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo, RedisResult, TlsCertificates,
};

use crate::store::StoreError;

const OPTIONS: &str = "`durability`, `namespace`, `node`, `sentinel`, `sentinel-password` and `ca`";

/// A `redis://` or `rediss://` URL. It has no `Debug`, as it holds passwords.
#[derive(Clone)]
pub(crate) struct Address {
    first: ConnectionInfo,
    /// The URL's host, and then each `node`.
    pub nodes: Vec<Node>,
    pub namespace: String,
    pub needs_durability: bool,
    /// The name under which the nodes, as sentinels, know the master.
    pub sentinel: Option<String>,
    sentinel_password: Option<String>,
    ca: Option<Vec<u8>>,
}

pub(crate) type Node = (String, u16);

#[derive(Clone, Copy)]
pub(super) enum Role {
    Server,
    Sentinel,
}

impl Address {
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
        let options = Vec::from_iter(url.query_pairs().into_owned());
        url.set_query(None);
        let first = url.into_connection_info().map_err(|_| malformed())?;
        let (ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. }) = first.addr().clone() else {
            return Err(malformed());
        };

        let (sentinel, sentinel_password, ca) = Default::default();
        let (nodes, namespace) = (vec![(host, port)], "pipeline".to_owned());
        let mut address = Self { first, nodes, namespace, needs_durability: true, sentinel, sentinel_password, ca };
        for (key, value) in options {
            match key.as_str() {
                "durability" if value == "none" => address.needs_durability = false,
                "durability" => return Err(wrong("`durability` can only be `none`")),
                "namespace" if !value.is_empty() && !value.contains(['{', '}']) => address.namespace = value,
                "namespace" => return Err(wrong("a `namespace` is not empty, and has no braces")),
                "node" => address.nodes.push(parse_node(&value).ok_or_else(|| wrong("a `node` is `HOST:PORT`"))?),
                "sentinel" => address.sentinel = Some(value),
                "sentinel-password" => address.sentinel_password = Some(value),
                "ca" if !address.is_tls() => return Err(wrong("`ca` is for `rediss://`")),
                "ca" => {
                    address.ca =
                        Some(fs::read(&value).map_err(|error| wrong(&format!("cannot read `{value}`: {error}")))?)
                }
                _ => return Err(wrong(&format!("the URL has an unknown option; it takes {OPTIONS}"))),
            }
        }
        Ok(address)
    }

    /// How messages name it.
    pub fn name(&self) -> String {
        format!("redis://{}", self.first.addr())
    }

    /// A client for one node, with the URL's credentials and TLS settings.
    pub(super) fn client(&self, (host, port): Node, role: Role) -> RedisResult<Client> {
        let mut info = self.first.clone();
        if let Role::Sentinel = role {
            let plain = RedisConnectionInfo::default();
            info =
                info.set_redis_settings(self.sentinel_password.iter().fold(plain, RedisConnectionInfo::set_password));
        }
        if !self.is_tls() {
            return Client::open(info.set_addr(ConnectionAddr::Tcp(host, port)));
        }
        // rustls panics without a provider. One that the application installed first stays.
        #[allow(deprecated, reason = "it lacks post-quantum algorithms, but builds in a fraction of the time")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let info = info.set_addr(ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None });
        Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert: self.ca.clone() })
    }

    #[cfg(feature = "stream")]
    pub(super) fn database(&self) -> i64 {
        self.first.redis_settings().db()
    }

    fn is_tls(&self) -> bool {
        matches!(self.first.addr(), ConnectionAddr::TcpTls { .. })
    }
}

pub(super) fn parse_node(text: &str) -> Option<Node> {
    let (host, port) = text.rsplit_once(':')?;
    Some((host.trim_matches(['[', ']']).to_owned(), port.parse().ok()?))
}
