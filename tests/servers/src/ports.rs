//! Chooses the loopback ports of the tests' servers.

use std::net::{Ipv4Addr, UdpSocket};
use std::ops::Range;
use std::sync::Mutex;

use tokio::net::TcpSocket;

/// The ports that tests give to servers. The system hands out only higher ones, to outgoing connections and to sockets
/// that ask for port 0, so none of those can take a port between its choice and its server's start.
const PORTS: Range<u16> = 10_000..20_000;
/// A node of a cluster also listens this many ports higher. Redis 6.2 cannot be told otherwise.
const CLUSTER_BUS_OFFSET: u16 = 10_000;

/// Returns a loopback port that no other test gets, in any process, until this process ends. So the port also stays
/// closed while its server is down.
pub fn free_port() -> u16 {
    // A UDP socket with the port's number is the reservation. It leaves the TCP port free, and ends with the process.
    static RESERVATIONS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    for port in PORTS {
        if let Ok(reservation) = UdpSocket::bind((Ipv4Addr::LOCALHOST, port))
            && can_bind(port)
            && can_bind(port + CLUSTER_BUS_OFFSET)
        {
            RESERVATIONS.lock().unwrap().push(reservation);
            return port;
        }
    }
    panic!("no port in {PORTS:?} is free");
}

/// Whether a server could take this TCP port. The socket never listens, so a child process that inherits it for a
/// moment does not keep the server out.
fn can_bind(port: u16) -> bool {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, port).into()).is_ok()
}
