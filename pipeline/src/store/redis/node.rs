//! The network address of one Redis server or sentinel.

/// A host and a port.
pub(crate) type HostPort = (String, u16);

/// Reads `HOST:PORT`. An IPv6 address may be in brackets.
pub(super) fn parse_node(text: &str) -> Option<HostPort> {
    let (host, port) = text.rsplit_once(':')?;
    Some((host.trim_matches(['[', ']']).to_owned(), port.parse().ok()?))
}
