//! The connection to whichever Redis server holds our keys.
//!
//! All keys of a namespace share one hash tag, so on a cluster too there is just one such server. Sentinel and Cluster
//! thus differ from a single server only in how it is found, and each server that we move to is checked like the first.
//!
//! A [`RedisAddress`] is a parsed URL, and a [`Link`] sends requests to it. The link has `discovery` find the server
//! and `server` check it, and then uses a `connection`, which `silence` times out. While a cluster moves the keys to
//! another node, requests go through `migration`. `errors` decides which failures are worth a retry.
//!
//! Terms:
//! - A *namespace* is the prefix of one store's keys. It is their *hash tag*: the part in braces from which a cluster
//!   computes a key's *slot*.
//! - A *node* is any server or sentinel. *Sentinels* watch a master and its replicas, and name the present master.
//! - The *owner* is the master that holds our keys. While their slot is being moved, the *importer* is the node that
//!   receives it. A node redirects a request with `ASK` during that move, and with `MOVED` after it.

mod address;
mod connection;
mod discovery;
mod errors;
mod link;
mod migration;
mod node;
mod request;
#[cfg(feature = "stream")]
mod scope;
mod server;
mod silence;
mod tls;

pub(crate) use address::RedisAddress;
pub(crate) use link::Link;
#[cfg(feature = "stream")]
pub(crate) use link::hash_tag;
#[cfg(feature = "stream")]
pub(crate) use scope::Scope;
