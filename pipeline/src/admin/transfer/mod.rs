//! Moves bytes to and from clients, so that a slow client costs the others neither memory nor time.
//!
//! [`Upload`] reads a request's body, and [`deliver`] hands a response to the server in small chunks. Both count large
//! bodies against a [`Budget`] and give up on a client that stalls. They belong to the router, so they also work in an
//! application's own server. Only [`serve`], the loop of the dashboard's own server, can close connections as well.

mod budget;
mod connection;
mod response;
mod upload;

pub(super) use budget::{Budget, Reservation};
pub(super) use connection::serve;
pub(super) use response::deliver;
pub(super) use upload::Upload;
