//! Keeps a connection to whichever server holds our keys, and follows them when they move.

use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::{Cmd, ErrorKind, FromRedisValue, RedisError, ScriptInvocation, ServerErrorKind, cmd};
use tokio::sync::Mutex;

use super::address::{NodeRole, RedisAddress};
use super::connection::Connection;
use super::discovery::{ask_sentinels, find_server};
use super::errors::classify;
use super::migration::{Importer, is_ask, is_split};
use super::node::HostPort;
use super::request::LinkRequest;
#[cfg(feature = "stream")]
use super::scope::Scope;
use super::server::{CheckedServer, redirection};
use crate::store::StoreError;

/// How long the sentinels are believed before they are asked for the master again. A master that was voted out takes
/// writes until the sentinels reach it, and those writes are lost.
const TRUST_SENTINELS_FOR: Duration = Duration::from_secs(1);

/// A connection to the server that holds some keys. It connects when first used, and again after a failure.
///
/// A link sends a request again only if a cluster has redirected it, and so has not run it. Any other retry is for
/// callers, who know what is safe.
pub(crate) struct Link {
    address: Arc<RedisAddress>,
    /// The key whose server the link looks for.
    routing_key: String,
    state: Mutex<LinkState>,
}

/// What a [`Link`] knows of the servers, and its connections to them.
struct LinkState {
    /// Where to start looking: the URL's nodes, and the members of their cluster.
    known_nodes: Vec<HostPort>,
    /// The server that holds our keys, while we are connected to it.
    owner: Option<Arc<CheckedServer>>,
    /// When the owner was found, or the sentinels were last asked about it.
    confirmed_at: Instant,
    /// The node to which the owner is moving our hash slot.
    importer: Option<CheckedServer>,
}

impl LinkState {
    fn new(known_nodes: Vec<HostPort>) -> Mutex<Self> {
        Mutex::new(Self { known_nodes, owner: None, confirmed_at: Instant::now(), importer: None })
    }
}

impl Link {
    /// Makes a link for the keys of the address's namespace.
    pub fn new(address: RedisAddress) -> Self {
        let routing_key = format!("{{{}}}:", address.namespace);
        Self::for_key(address, &routing_key)
    }

    /// Makes a link for a key outside the namespace, and the keys in its slot.
    pub fn for_key(address: RedisAddress, key: &str) -> Self {
        Self { state: LinkState::new(address.nodes.clone()), routing_key: key.into(), address: Arc::new(address) }
    }

    /// Makes a link to the same place with a connection of its own, for a blocking command or another runtime.
    pub async fn sibling(&self) -> Self {
        let known_nodes = self.state.lock().await.known_nodes.clone();
        Self {
            address: self.address.clone(),
            routing_key: self.routing_key.clone(),
            state: LinkState::new(known_nodes),
        }
    }

    /// Names the store in messages.
    pub fn name(&self) -> String {
        self.address.name()
    }

    /// Returns the full name of one of the namespace's keys.
    pub fn key(&self, name: &str) -> String {
        format!("{{{}}}:{name}", self.address.namespace)
    }

    /// Sends one command.
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, StoreError> {
        self.send(LinkRequest::Command(command)).await
    }

    /// Sends a pipeline or a transaction.
    #[cfg(feature = "stream")]
    pub async fn transact<T: FromRedisValue>(&self, commands: &redis::Pipeline) -> Result<T, StoreError> {
        self.send(LinkRequest::Pipeline(commands)).await
    }

    /// Runs a script, and loads it first if the server does not know it.
    pub async fn invoke<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T, StoreError> {
        self.send(LinkRequest::Script(script)).await
    }

    /// Connects if need be, and returns the scope of `key`.
    #[cfg(feature = "stream")]
    pub async fn scope(&self, key: &str) -> Result<Scope, StoreError> {
        match self.query::<()>(&cmd("PING")).await {
            // A server that cannot write to its disk refuses even a `PING`, which still shows that it is there.
            Ok(()) | Err(StoreError::Full { .. }) => {}
            Err(error) => return Err(error),
        }
        let owner = self.owner().await?;
        Ok(Scope {
            server: [owner.id.clone(), format!("{} {:?}", self.name(), self.address.sentinel)],
            database: self.address.database,
            hash_tag: owner.is_in_cluster.then(|| hash_tag(key).into()),
        })
    }

    /// Sends a request to the owner. It follows an `ASK` to the importing node, and one `MOVED` to a new owner.
    async fn send<T: FromRedisValue>(&self, request: LinkRequest<'_>) -> Result<T, StoreError> {
        let mut has_moved = false;
        loop {
            let owner = self.owner().await?;
            let mut error = match request.send(&mut owner.connection.clone()).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            if is_ask(&error)
                && let Some(node) = redirection(&error, &owner.node)
            {
                let importer = self.importer(node).await?;
                error = match request.send(&mut Importer::new(owner.connection.clone(), importer)).await {
                    Ok(reply) => return Ok(reply),
                    Err(error) => error,
                };
            }
            if has_moved || error.kind() != ErrorKind::Server(ServerErrorKind::Moved) {
                return Err(self.handle_failure(&owner, &error).await);
            }
            has_moved = true;
            self.forget(&owner).await;
        }
    }

    /// Classifies an error, and lets the next request look for the server again if that could help.
    async fn handle_failure(&self, owner: &Arc<CheckedServer>, error: &RedisError) -> StoreError {
        if is_split(error) || self.was_caught_by_migration(owner, error).await {
            let reason = "the cluster is moving its hash slot, and has not moved all of its keys yet".into();
            return StoreError::Unavailable { store: self.name(), reason };
        }
        let failure = classify(&self.address, error);
        if error.is_io_error() || matches!(failure, StoreError::Unavailable { .. }) {
            self.forget(owner).await;
        }
        failure
    }

    /// Whether a script may have failed because its slot is being handed over. The owner then refuses, with a plain
    /// `ERR`, any command on a key that the script has just emptied.
    async fn was_caught_by_migration(&self, owner: &CheckedServer, error: &RedisError) -> bool {
        if !owner.is_in_cluster || error.code() != Some("ERR") {
            return false;
        }
        let answer = cmd("EXISTS").arg(&self.routing_key).exec_async(&mut owner.connection.clone()).await;
        answer.is_err_and(|error| error.redirect_node().is_some())
    }

    /// Drops the connections, unless another request has already replaced `owner`.
    async fn forget(&self, owner: &Arc<CheckedServer>) {
        let mut state = self.state.lock().await;
        if state.owner.take_if(|current| Arc::ptr_eq(current, owner)).is_some() {
            state.importer = None;
        }
    }

    /// Returns the server that holds our keys, and looks for it first if it is unknown or the sentinels name another.
    async fn owner(&self) -> Result<Arc<CheckedServer>, StoreError> {
        let mut state = self.state.lock().await;
        if let (Some(name), Some(owner)) = (&self.address.sentinel, state.owner.clone())
            && state.confirmed_at.elapsed() > TRUST_SENTINELS_FOR
        {
            // Requests wait for this answer, so the timeout is short. Without an answer, the owner stays.
            let master = tokio::time::timeout(TRUST_SENTINELS_FOR / 5, ask_sentinels(&self.address, name)).await;
            state.confirmed_at = Instant::now();
            if matches!(master, Ok(Ok(master)) if master != owner.node) {
                owner.connection.close();
                state.owner = None;
            }
        }
        if let Some(owner) = &state.owner {
            return Ok(owner.clone());
        }
        let owner = Arc::new(Box::pin(find_server(&self.address, &self.routing_key, &mut state.known_nodes)).await?);
        state.confirmed_at = Instant::now();
        state.owner = Some(owner.clone());
        Ok(owner)
    }

    /// Returns a connection to `node`, which the owner has named in an `ASK`.
    async fn importer(&self, node: HostPort) -> Result<Connection, StoreError> {
        let mut state = self.state.lock().await;
        if let Some(importer) = state.importer.as_ref().filter(|importer| importer.node == node) {
            return Ok(importer.connection.clone());
        }
        let connection = Connection::open(&self.address, &node, NodeRole::Server).await;
        let connection = connection.map_err(|error| classify(&self.address, &error))?;
        let importer = CheckedServer::check(&self.address, node, connection.clone()).await?;
        state.importer = Some(importer);
        Ok(connection)
    }
}

/// Returns the part of a key that decides its slot in a cluster: what is in its first braces, or else the whole key.
#[cfg(feature = "stream")]
pub(crate) fn hash_tag(key: &str) -> &str {
    if let Some((_, after_brace)) = key.split_once('{')
        && let Some((tag, _)) = after_brace.split_once('}')
        && !tag.is_empty()
    {
        return tag;
    }
    key
}
