//! Access to the state that a workflow's processes share in Redis.
//!
//! `prelude.lua` describes the keys. Membership and the checkpoint store each have a Lua script that starts with that
//! prelude, and each sends its requests through a [`StateClient`].
//!
//! Terms:
//! - A *member* is a process that takes part in the workflow, for as long as it renews its *lease*.
//! - A *gap* is a pause in the requests of all members, from which Redis concludes that it was down or stalled itself.
//! - A workflow's *shape* describes what its saved state depends on.

use std::sync::{Arc, Mutex};

use redis::{FromRedisValue, Script, ScriptInvocation};

use crate::core::{lock, random};
use crate::store::redis::{Link, RedisAddress, Scope};
use crate::store::{StoreError, retry_while};
use crate::stream::connectors::{COMMON_LUA, OVERHEAD_BYTES};

/// The version of the state's format.
const VERSION: u32 = 2;

/// Builds a script from the prelude and the Lua source of its commands.
pub(super) fn state_script(commands: &str) -> Script {
    let constants = format!("local VERSION, OVERHEAD = '{VERSION}', {OVERHEAD_BYTES}\n");
    Script::new(&[&constants, COMMON_LUA, include_str!("prelude.lua"), commands].concat())
}

/// One process's connection to the state of one workflow.
#[derive(Clone)]
pub(super) struct StateClient {
    /// The process's name as a member: `HOST:PID/RANDOM`.
    pub member: String,
    pub link: Arc<Link>,
    key_prefix: String,
    /// The last error from a server that is out of memory, until the lease renewer has logged it.
    out_of_memory: Arc<Mutex<Option<StoreError>>>,
}

impl StateClient {
    pub fn new(address: RedisAddress, workflow: &str, process_name: &str) -> Self {
        let link = Link::new(address);
        let member = format!("{process_name}/{:08x}", random() as u32);
        let key_prefix = link.key(&format!("streams:{workflow}:"));
        Self { member, key_prefix, link: link.into(), out_of_memory: Arc::default() }
    }

    /// Returns a copy with a connection of its own, which no large checkpoint holds up.
    pub async fn with_own_connection(&self) -> Self {
        Self { link: self.link.sibling().await.into(), ..self.clone() }
    }

    /// Finds out which keys can be written in one transaction with the state.
    pub async fn scope(&self) -> Result<Scope, StoreError> {
        self.link.scope(&self.key_prefix).await
    }

    /// Starts a request for one of a script's commands, with the keys and arguments that the prelude expects.
    pub fn request<'a>(&self, script: &'a Script, command: &str, partition: u32) -> ScriptInvocation<'a> {
        let prefix = &self.key_prefix;
        let shared_keys =
            ["meta", "members", "owners", "tokens", "commits", "lags"].map(|name| format!("{prefix}{name}"));
        let mut request = script.key(&shared_keys[..]);
        request.key(format!("{prefix}state:{partition}")).arg(command).arg(&self.member);
        request
    }

    /// Sends a request until the server is available and has room for it.
    pub async fn send_with_retries<T: FromRedisValue>(&self, request: &ScriptInvocation<'_>) -> Result<T, StoreError> {
        let is_retried = |error: &StoreError| {
            if let StoreError::Full { .. } = error {
                *lock(&self.out_of_memory) = Some(error.clone());
            }
            error.is_transient()
        };
        retry_while(|| self.link.invoke(request), is_retried).await
    }

    /// Returns the error with which a full server has refused a request since the last call.
    pub fn take_out_of_memory_error(&self) -> Option<StoreError> {
        lock(&self.out_of_memory).take()
    }
}
