//! Moves bytes to and from clients, so that a slow client costs the others neither memory nor time.
//!
//! [`Upload`] reads a request's body, and [`limit_response`] hands a response to the server in small chunks. Both count large
//! bodies against a [`MemoryBudget`] and give up on a client that stalls. They belong to the router, so they also work in an
//! application's own server. Only [`serve`], the loop of the dashboard's own server, can close connections as well.
//!
//! A body is *large* if it has more than `SMALL_BODY_BYTES`. It then needs *room*, which is the free part of a budget,
//! and holds its share as a `Reservation`. A client *stalls* when it neither sends nor reads.

mod budget;
mod connection;
mod response;
mod upload;

pub(super) use budget::{MemoryBudget, Reservation};
pub(super) use connection::serve;
pub(super) use response::limit_response;
pub(super) use upload::Upload;
