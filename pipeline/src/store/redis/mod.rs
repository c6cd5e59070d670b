//! A connection to whichever Redis server holds our keys.
//!
//! All keys of a namespace share one hash tag, so on a cluster too there is just one such server. Sentinel and Cluster
//! thus differ from a single server only in how it is found, and each server that we move to is checked like the first.

mod address;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::select_ok;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, ErrorKind, FromRedisValue, InfoDict, RedisError, ScriptInvocation, cmd};
use tokio::sync::Mutex;

pub(crate) use address::Address;
use address::{Node, Role, parse_node};

#[cfg(feature = "stream")]
use super::Scope;
use super::StoreError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);
/// A master that was voted out takes writes until the sentinels reach it, and those are lost. So we ask again.
const TRUST_SENTINELS_FOR: Duration = Duration::from_secs(1);

/// Connects when first used, and again after a failure. It retries nothing: that is for callers, who know what is safe.
pub(crate) struct Link {
    address: Arc<Address>,
    /// The key whose server it looks for.
    anchor: String,
    state: Mutex<State>,
}

struct State {
    /// Where to start looking: the URL's nodes, and the members of their cluster.
    known: Vec<Node>,
    current: Option<Current>,
}

struct Current {
    connection: MultiplexedConnection,
    node: Node,
    /// The server's id, and whether its keys have slots.
    #[cfg_attr(not(feature = "stream"), allow(dead_code))]
    identity: (Option<String>, bool),
    confirmed_at: Instant,
}

impl Link {
    pub fn new(address: Address) -> Self {
        let anchor = format!("{{{}}}:", address.namespace);
        Self::for_key(address, &anchor)
    }

    /// For a key outside the namespace, and those in its slot.
    pub fn for_key(address: Address, key: &str) -> Self {
        let state = Mutex::new(State { known: address.nodes.clone(), current: None });
        Self { state, anchor: key.into(), address: Arc::new(address) }
    }

    /// A link of its own to the same place, for a blocking command or another runtime.
    pub async fn sibling(&self) -> Self {
        let known = self.state.lock().await.known.clone();
        Self {
            address: self.address.clone(),
            anchor: self.anchor.clone(),
            state: Mutex::new(State { known, current: None }),
        }
    }

    pub fn name(&self) -> String {
        self.address.name()
    }

    /// The full name of one of our keys.
    pub fn key(&self, name: &str) -> String {
        format!("{{{}}}:{name}", self.address.namespace)
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, StoreError> {
        let result = command.query_async(&mut self.connection().await?).await;
        self.checked(result).await
    }

    #[cfg(feature = "stream")]
    pub async fn transact<T: FromRedisValue>(&self, commands: &redis::Pipeline) -> Result<T, StoreError> {
        let result = commands.query_async(&mut self.connection().await?).await;
        // The first command to fail says why.
        let first = |error: RedisError| {
            error.clone().into_server_errors().and_then(|all| Some(all.first()?.1.clone().into())).unwrap_or(error)
        };
        self.checked(result.map_err(first)).await
    }

    #[cfg(feature = "stream")]
    pub async fn scope(&self, key: &str) -> Result<Scope, StoreError> {
        self.query::<()>(&cmd("PING")).await?;
        let identity = self.state.lock().await.current.as_ref().map(|current| current.identity.clone());
        let (id, has_slots) =
            identity.ok_or(StoreError::Unavailable { store: self.name(), reason: "it has just gone".into() })?;
        let name = format!("{} {:?}", self.name(), self.address.sentinel);
        let server = [id.unwrap_or(name.clone()), name];
        Ok(Scope { server, database: self.address.database(), hash_tag: has_slots.then(|| hash_tag(key).into()) })
    }

    /// Loads the script if the server does not know it.
    pub async fn invoke<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T, StoreError> {
        let result = script.invoke_async(&mut self.connection().await?).await;
        self.checked(result).await
    }

    async fn checked<T>(&self, result: Result<T, RedisError>) -> Result<T, StoreError> {
        let result = result.map_err(|error| self.classify(&error));
        if let Err(StoreError::Unavailable { .. }) = result {
            self.state.lock().await.current = None;
        }
        result
    }

    async fn connection(&self) -> Result<MultiplexedConnection, StoreError> {
        let mut state = self.state.lock().await;
        if let (Some(name), Some(current)) = (&self.address.sentinel, &mut state.current)
            && current.confirmed_at.elapsed() > TRUST_SENTINELS_FOR
        {
            let master = tokio::time::timeout(TRUST_SENTINELS_FOR / 5, self.ask_sentinels(name)).await;
            current.confirmed_at = Instant::now();
            state.current.take_if(|current| matches!(master, Ok(Ok(master)) if master != current.node));
        }
        let current = match state.current.take() {
            Some(current) => current,
            None => self.find_server(&mut state.known).await?,
        };
        Ok(state.current.insert(current).connection.clone())
    }

    async fn find_server(&self, known: &mut Vec<Node>) -> Result<Current, StoreError> {
        if let Some(name) = &self.address.sentinel {
            return self.start_at(self.ask_sentinels(name).await?, known).await;
        }
        let mut result = self.start_at(known[0].clone(), known).await;
        for node in known.clone().into_iter().skip(1) {
            if let Err(StoreError::Unavailable { .. }) = result {
                result = self.start_at(node, known).await;
            }
        }
        result
    }

    /// All at once, so that one that hangs holds nothing up.
    async fn ask_sentinels(&self, name: &str) -> Result<Node, StoreError> {
        let ask = |sentinel: &Node| {
            let connecting = self.connect(sentinel.clone(), Role::Sentinel);
            Box::pin(async move {
                let mut connection = connecting.await.map_err(|error| self.classify(&error))?;
                let master =
                    cmd("SENTINEL").arg("get-master-addr-by-name").arg(name).query_async(&mut connection).await;
                let master: Option<Node> = master.map_err(|error| self.classify(&error))?;
                master.ok_or_else(|| StoreError::Address(format!("no sentinel knows a master called `{name}`")))
            })
        };
        Ok(select_ok(Vec::from_iter(self.address.nodes.iter().map(ask))).await?.0)
    }

    /// Connects to `node`, or to where its cluster sends us for our keys.
    async fn start_at(&self, mut node: Node, known: &mut Vec<Node>) -> Result<Current, StoreError> {
        let found = async {
            let mut connection = self.connect(node.clone(), Role::Server).await?;
            if let Err(error) = cmd("EXISTS").arg(&self.anchor).exec_async(&mut connection).await {
                let Some((host, port)) = error.redirect_node().and_then(|(node, _slot)| parse_node(node)) else {
                    return Err(error);
                };
                node = (if host.is_empty() { node.0.clone() } else { host }, port);
                connection = self.connect(node.clone(), Role::Server).await?;
            }
            let info: InfoDict = cmd("INFO").query_async(&mut connection).await?;
            if info.get("cluster_enabled") == Some(true) {
                let members: String = cmd("CLUSTER").arg("NODES").query_async(&mut connection).await?;
                let members = members.lines().filter_map(|line| parse_node(line.split([' ', '@']).nth(1)?));
                *known = self.address.nodes.iter().cloned().chain(members).collect();
            }
            Ok((connection, info))
        };
        let (connection, info) = found.await.map_err(|error| self.classify(&error))?;
        self.vet(&info)?;
        let identity = (info.get("run_id"), info.get("cluster_enabled") == Some(true));
        Ok(Current { connection, node, identity, confirmed_at: Instant::now() })
    }

    async fn connect(&self, node: Node, role: Role) -> Result<MultiplexedConnection, RedisError> {
        let config = AsyncConnectionConfig::new().set_connection_timeout(Some(CONNECT_TIMEOUT));
        let config = config.set_response_timeout(Some(RESPONSE_TIMEOUT));
        self.address.client(node, role)?.get_multiplexed_async_connection_with_config(&config).await
    }

    /// Goes by `INFO`, because hosted servers often disable `CONFIG`.
    fn vet(&self, info: &InfoDict) -> Result<(), StoreError> {
        let (store, text) = (self.name(), |key| info.get::<String>(key).unwrap_or_default());
        let version = Vec::from_iter(text("redis_version").split('.').map_while(|part| part.parse::<u32>().ok()));
        let policy = text("maxmemory_policy");
        if version < vec![6, 2] {
            Err(StoreError::Failed {
                store,
                reason: format!("it is Redis {}, and 6.2 is the oldest that works", text("redis_version")),
            })
        } else if text("role") != "master" {
            Err(StoreError::Unavailable { store, reason: "it is a replica".into() })
        } else if policy.starts_with("allkeys") {
            let reason = format!("its `maxmemory-policy` is `{policy}`, which evicts keys; set it to `noeviction`");
            Err(StoreError::Unsafe { store, reason })
        } else if self.address.needs_durability && text("aof_enabled") != "1" {
            let reason = "it keeps no append-only file; set `appendonly yes` on the server, or accept the loss by \
                          ending the URL in `?durability=none`";
            Err(StoreError::Unsafe { store, reason: reason.into() })
        } else {
            Ok(())
        }
    }

    fn classify(&self, error: &RedisError) -> StoreError {
        const PASSING: [&str; 11] = [
            "ASK",
            "BUSY",
            "CLUSTERDOWN",
            "LOADING",
            "MASTERDOWN",
            "MOVED",
            "NOREPLICAS",
            "NOSCRIPT",
            "READONLY",
            "TRYAGAIN",
            "UNBLOCKED",
        ];
        let (store, reason) = (self.name(), error.to_string());
        // Before Redis 7, a script's error has the code `ERR`, and that of the command that failed in its text.
        let has = |code: &str| error.code() == Some(code) || reason.contains(&format!("-{code} "));
        if error.kind() == ErrorKind::AuthenticationFailed || has("NOAUTH") {
            StoreError::Failed { store, reason: "the user name or password is wrong or missing".into() }
        } else if error.is_io_error() || error.is_unrecoverable_error() || PASSING.into_iter().any(has) {
            StoreError::Unavailable { store, reason }
        } else if has("OOM") || has("MISCONF") {
            StoreError::Full { store, reason }
        } else if has("WRONGTYPE") {
            StoreError::Foreign {
                store,
                reason: format!("other keys are in the namespace `{}`", self.address.namespace),
            }
        } else {
            StoreError::Failed { store, reason }
        }
    }
}

/// The part of a key that decides its slot.
#[cfg(feature = "stream")]
pub(crate) fn hash_tag(key: &str) -> &str {
    key.split_once('{')
        .and_then(|(_, rest)| rest.split_once('}'))
        .map(|(tag, _)| tag)
        .filter(|tag| !tag.is_empty())
        .unwrap_or(key)
}

#[cfg(feature = "stream")]
impl Scope {
    pub fn is_that_of(&self, other: &Self) -> bool {
        self.server.iter().any(|name| other.server.contains(name))
            && (self.database, &self.hash_tag) == (other.database, &other.hash_tag)
    }

    pub fn is_on_a_cluster(&self) -> bool {
        self.hash_tag.is_some()
    }
}
