//! Finds the server that holds a key: by asking the sentinels, or by following a cluster's redirection.

use futures_util::future::select_ok;
use redis::cmd;

use super::address::{Address, Node, Role};
use super::connection::Connection;
use super::errors::classify;
use super::migration::is_ask;
use super::server::{Server, redirection};
use crate::store::StoreError;

/// Tries the `known` nodes in turn, and adds the members of their cluster to them.
pub(super) async fn find_server(address: &Address, key: &str, known: &mut Vec<Node>) -> Result<Server, StoreError> {
    if let Some(name) = &address.sentinel {
        return start_at(address, key, ask_sentinels(address, name).await?).await;
    }
    let mut result = start_at(address, key, known[0].clone()).await;
    for node in &known[1..] {
        if let Err(StoreError::Unavailable { .. }) = result {
            result = start_at(address, key, node.clone()).await;
        }
    }
    let server = result?;
    if server.is_in_cluster {
        let members = server.members().await.map_err(|error| classify(address, &error))?;
        known.clone_from(&address.nodes);
        known.extend(members);
    }
    Ok(server)
}

/// Asks all sentinels at once for the master, so that one that hangs holds nothing up.
pub(super) async fn ask_sentinels(address: &Address, name: &str) -> Result<Node, StoreError> {
    let questions = address.nodes.iter().map(|sentinel| Box::pin(ask_sentinel(address, sentinel, name)));
    Ok(select_ok(Vec::from_iter(questions)).await?.0)
}

async fn ask_sentinel(address: &Address, sentinel: &Node, name: &str) -> Result<Node, StoreError> {
    let failed = |error| classify(address, &error);
    let mut connection = Connection::open(address, sentinel, Role::Sentinel).await.map_err(failed)?;
    let master: Option<Node> =
        cmd("SENTINEL").arg("get-master-addr-by-name").arg(name).query_async(&mut connection).await.map_err(failed)?;
    master.ok_or_else(|| StoreError::Address(format!("no sentinel knows a master called `{name}`")))
}

/// Connects to `node`, or to the node that its cluster names as the owner of `key`.
async fn start_at(address: &Address, key: &str, mut node: Node) -> Result<Server, StoreError> {
    let failed = |error| classify(address, &error);
    let mut connection = Connection::open(address, &node, Role::Server).await.map_err(failed)?;
    match cmd("EXISTS").arg(key).exec_async(&mut connection).await {
        Ok(()) => {}
        // A node that is handing the slot over still owns it.
        Err(error) if is_ask(&error) => {}
        Err(error) => {
            node = redirection(&error, &node).ok_or_else(|| classify(address, &error))?;
            connection = Connection::open(address, &node, Role::Server).await.map_err(failed)?;
        }
    }
    Server::check(address, node, connection).await
}
