//! Says whether two Redis keys can be written by one script.

/// The place of a Redis key. One script can write two keys only if they have the same scope.
#[derive(Clone)]
pub(crate) struct Scope {
    /// Two names of the server, either of which identifies it: the id that it has until it restarts, and its address.
    pub(super) server: [String; 2],
    pub(super) database: i64,
    /// The key's hash tag, if the server is in a cluster.
    pub(super) hash_tag: Option<String>,
}

impl Scope {
    /// Whether one script can write the keys of both scopes.
    pub fn is_that_of(&self, other: &Self) -> bool {
        let is_same_server = self.server.iter().any(|name| other.server.contains(name));
        is_same_server && self.database == other.database && self.hash_tag == other.hash_tag
    }

    pub fn is_on_a_cluster(&self) -> bool {
        self.hash_tag.is_some()
    }
}
