//! A server that we have connected to, and the checks that it must pass before it gets any data.

use std::collections::HashMap;

use redis::{FromRedisValue, InfoDict, RedisError, RedisResult, Value, cmd};

use super::address::RedisAddress;
use super::connection::Connection;
use super::errors::{classify, is_denied};
use super::node::{HostPort, parse_node};
use crate::store::StoreError;

/// The major and minor version of the oldest Redis that works.
const OLDEST_VERSION: [u32; 2] = [6, 2];

/// A connected master that has passed the checks.
pub(super) struct CheckedServer {
    pub connection: Connection,
    pub node: HostPort,
    /// The id that the server has until it restarts, or its socket address if `INFO` is denied.
    #[cfg_attr(not(feature = "stream"), allow(dead_code))]
    pub id: String,
    pub is_in_cluster: bool,
}

impl CheckedServer {
    /// Refuses a server that is too old, is a replica, or could lose what it acknowledges.
    pub async fn check(address: &RedisAddress, node: HostPort, mut connection: Connection) -> Result<Self, StoreError> {
        let info = ServerInfo::fetch(&mut connection).await.map_err(|error| classify(address, &error))?;
        info.check(address)?;
        let id = info.run_id.unwrap_or_else(|| connection.peer().to_string());
        Ok(Self { connection, node, id, is_in_cluster: info.is_in_cluster })
    }

    /// Lists the members of the server's cluster. Redis 6.2 counts the command as dangerous, so it may be denied.
    pub async fn members(&self) -> RedisResult<Vec<HostPort>> {
        match cmd("CLUSTER").arg("NODES").query_async::<String>(&mut self.connection.clone()).await {
            // Each line starts with `ID HOST:PORT@BUS_PORT`.
            Ok(lines) => Ok(lines.lines().filter_map(|line| parse_node(line.split([' ', '@']).nth(1)?)).collect()),
            Err(error) if is_denied(&error) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}

/// Returns the node that a `MOVED` or `ASK` from the node `sender` names. A missing host stands for that of the sender.
pub(super) fn redirection(error: &RedisError, sender: &HostPort) -> Option<HostPort> {
    let (host, port) = parse_node(error.redirect_node()?.0)?;
    Some((if host.is_empty() { sender.0.clone() } else { host }, port))
}

/// What a server says about itself.
struct ServerInfo {
    version: String,
    is_master: bool,
    is_in_cluster: bool,
    run_id: Option<String>,
    /// Only `INFO` tells these settings.
    settings: Option<DurabilitySettings>,
}

/// The server's settings that decide whether it can lose data.
struct DurabilitySettings {
    eviction_policy: String,
    has_append_only_file: bool,
}

impl ServerInfo {
    /// Asks `INFO`, because hosted servers often disable `CONFIG`. If that is denied, `HELLO` tells the essentials.
    async fn fetch(connection: &mut Connection) -> RedisResult<Self> {
        match cmd("INFO").query_async(connection).await {
            Ok(info) => Ok(Self::from_info(&info)),
            Err(error) if is_denied(&error) => {
                // The argument keeps the connection on version 2 of the protocol.
                Ok(Self::from_hello(&cmd("HELLO").arg(2).query_async(connection).await?))
            }
            Err(error) => Err(error),
        }
    }

    fn from_info(info: &InfoDict) -> Self {
        let text = |key| info.get::<String>(key).unwrap_or_default();
        Self {
            version: text("redis_version"),
            is_master: text("role") == "master",
            is_in_cluster: text("cluster_enabled") == "1",
            run_id: info.get("run_id"),
            settings: Some(DurabilitySettings {
                eviction_policy: text("maxmemory_policy"),
                has_append_only_file: text("aof_enabled") == "1",
            }),
        }
    }

    fn from_hello(hello: &HashMap<String, Value>) -> Self {
        let text = |key| hello.get(key).and_then(|value| String::from_redis_value_ref(value).ok()).unwrap_or_default();
        Self {
            version: text("version"),
            is_master: text("role") == "master",
            is_in_cluster: text("mode") == "cluster",
            run_id: None,
            settings: None,
        }
    }

    /// Makes the checks of [`CheckedServer::check`].
    fn check(&self, address: &RedisAddress) -> Result<(), StoreError> {
        let store = address.name();
        let version: Vec<_> = self.version.split('.').map_while(|part| part.parse::<u32>().ok()).collect();
        if version[..] < OLDEST_VERSION[..] {
            let reason = format!("it is Redis {}, and 6.2 is the oldest that works", self.version);
            return Err(StoreError::Failed { store, reason });
        }
        if !self.is_master {
            return Err(StoreError::Unavailable { store, reason: "it is a replica".into() });
        }
        let reason = match &self.settings {
            Some(DurabilitySettings { eviction_policy, .. }) if eviction_policy.starts_with("allkeys") => {
                format!("its `maxmemory-policy` is `{eviction_policy}`, which evicts keys; set it to `noeviction`")
            }
            Some(DurabilitySettings { has_append_only_file: false, .. }) if address.needs_durability => {
                "it keeps no append-only file; set `appendonly yes` on the server, or accept the loss by ending the \
                 URL in `?durability=none`"
                    .into()
            }
            None if address.needs_durability => {
                "it denies `INFO`, so its settings cannot be checked; allow the command with `ACL SETUSER USER +info`, \
                 or make sure yourself that it has `appendonly yes` and `maxmemory-policy noeviction`, and end the \
                 URL in `?durability=none`"
                    .into()
            }
            _ => return Ok(()),
        };
        Err(StoreError::Unsafe { store, reason })
    }
}
