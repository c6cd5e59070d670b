//! The Lua functions and the size limits that all requests of the stream engine share.

/// The Lua functions with which each script starts.
pub(crate) const COMMON_LUA: &str = include_str!("common.lua");
/// The Lua function that reads the positions of a stream's readers.
pub(super) const READERS_LUA: &str = include_str!("readers.lua");

/// About how many bytes one request or reply carries. A single record that is larger travels alone.
pub(crate) const REQUEST_BYTES: usize = 1 << 20;
/// What each entry or field counts for beside its own bytes, so that many small ones are bounded too.
pub(crate) const OVERHEAD_BYTES: usize = 64;
