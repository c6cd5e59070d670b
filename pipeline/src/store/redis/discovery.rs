//! Finds the server that holds a key: by asking the sentinels, or by following a cluster's redirection.

use futures_util::future::select_ok;
use redis::cmd;

use super::address::{NodeRole, RedisAddress};
use super::connection::Connection;
use super::errors::classify;
use super::migration::is_ask;
use super::node::HostPort;
use super::server::{CheckedServer, redirection};
use crate::store::StoreError;

/// Finds the server that holds `key`. Without sentinels it tries the `known_nodes` in turn, and adds the members of
/// their cluster to them.
pub(super) async fn find_server(
    address: &RedisAddress,
    key: &str,
    known_nodes: &mut Vec<HostPort>,
) -> Result<CheckedServer, StoreError> {
    if let Some(name) = &address.sentinel {
        return connect_to_owner(address, key, ask_sentinels(address, name).await?).await;
    }
    let mut result = connect_to_owner(address, key, known_nodes[0].clone()).await;
    for node in &known_nodes[1..] {
        if let Err(StoreError::Unavailable { .. }) = result {
            result = connect_to_owner(address, key, node.clone()).await;
        }
    }
    let server = result?;
    if server.is_in_cluster {
        let members = server.members().await.map_err(|error| classify(address, &error))?;
        known_nodes.clone_from(&address.nodes);
        known_nodes.extend(members);
    }
    Ok(server)
}

/// Asks all sentinels at once for the master, so that one that hangs holds nothing up.
pub(super) async fn ask_sentinels(address: &RedisAddress, name: &str) -> Result<HostPort, StoreError> {
    let questions = address.nodes.iter().map(|sentinel| Box::pin(ask_sentinel(address, sentinel, name)));
    let (master, _unanswered) = select_ok(questions.collect::<Vec<_>>()).await?;
    Ok(master)
}

/// Asks one sentinel for the address of the master with that name.
async fn ask_sentinel(address: &RedisAddress, sentinel: &HostPort, name: &str) -> Result<HostPort, StoreError> {
    let failed = |error| classify(address, &error);
    let mut connection = Connection::open(address, sentinel, NodeRole::Sentinel).await.map_err(failed)?;
    let master: Option<HostPort> =
        cmd("SENTINEL").arg("get-master-addr-by-name").arg(name).query_async(&mut connection).await.map_err(failed)?;
    master.ok_or_else(|| StoreError::Address(format!("no sentinel knows a master called `{name}`")))
}

/// Connects to `node`, or to the node that its cluster names as the owner of `key`.
async fn connect_to_owner(address: &RedisAddress, key: &str, mut node: HostPort) -> Result<CheckedServer, StoreError> {
    let failed = |error| classify(address, &error);
    let mut connection = Connection::open(address, &node, NodeRole::Server).await.map_err(failed)?;
    match cmd("EXISTS").arg(key).exec_async(&mut connection).await {
        Ok(()) => {}
        // A node that is handing the slot over still owns it.
        Err(error) if is_ask(&error) => {}
        Err(error) => {
            node = redirection(&error, &node).ok_or_else(|| classify(address, &error))?;
            connection = Connection::open(address, &node, NodeRole::Server).await.map_err(failed)?;
        }
    }
    CheckedServer::check(address, node, connection).await
}
