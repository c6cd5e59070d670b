//! The connection to whichever Redis server holds our keys.
//!
//! All keys of a namespace share one hash tag, so on a cluster too there is just one such server. Sentinel and Cluster
//! thus differ from a single server only in how it is found, and each server that we move to is checked like the first.
//!
//! An [`Address`] is a parsed URL, and a [`Link`] sends requests to it. The link has `discovery` find the server and
//! `server` check it, and then uses a `connection`, which `silence` times out. While a cluster moves the keys to
//! another node, requests go through `migration`. `errors` decides which failures are worth a retry.

mod address;
mod connection;
mod discovery;
mod errors;
mod link;
mod migration;
mod request;
mod server;
mod silence;
mod tls;

pub(crate) use address::Address;
pub(crate) use link::Link;
use redis::{Arg, Cmd};

#[cfg(feature = "stream")]
use super::Scope;

/// Lists a command's name and arguments.
fn arguments(command: &Cmd) -> impl Iterator<Item = &[u8]> {
    command.args_iter().filter_map(|argument| match argument {
        Arg::Simple(bytes) => Some(bytes),
        _ => None,
    })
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
