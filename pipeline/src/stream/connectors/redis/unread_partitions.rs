//! Looks for data that an input's partitions do not cover, which would leave its totals short.

use redis::cmd;

use super::keys::PartitionKeys;
use crate::store::StoreError;
use crate::store::redis::{Link, RedisAddress};
use crate::stream::model::limits::PARTITIONS;

/// Returns a message about a stream of this name that is none of the input's partitions, if there is one. On a cluster,
/// where each key may need a connection of its own, it looks only for the next partition.
pub(crate) async fn find(address: &RedisAddress, stream: &str, partitions: u32) -> Result<Option<String>, StoreError> {
    let mut keys: Vec<_> =
        (partitions..=PARTITIONS).map(|partition| PartitionKeys::of(stream, partition).stream).collect();
    let link = Link::for_key(address.clone(), &keys[0]);
    if link.scope(&keys[0]).await?.is_on_a_cluster() {
        keys.truncate(1);
    } else {
        keys.push(stream.into());
    }
    let mut kinds = redis::pipe();
    for key in &keys {
        kinds.add_command(cmd("TYPE").arg(key).take());
    }
    let kinds: Vec<String> = link.transact(&kinds).await?;
    let unread = keys.into_iter().zip(kinds).find(|(_, kind)| kind == "stream").map(|(key, _)| key);
    Ok(unread.map(|key| format!("the stream {key} is none of its {partitions} partition(s), which are {stream}:0 and on, so it would not be read")))
}
