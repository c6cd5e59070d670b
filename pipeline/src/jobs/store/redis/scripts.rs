//! Joins the Lua files into the three scripts, and names the keys that they declare.

use std::fmt::Write;
use std::sync::LazyLock;

use redis::Script;

use crate::core::millis;
use crate::jobs::model::limits;
use crate::jobs::store::budget::{ENTRIES_PER_READ, NAMES_PER_READ};
use crate::jobs::store::consumer::{WORKERS_LEASE, WORKERS_TOKEN};
use crate::jobs::store::lease::{LONGEST_SILENCE, SHORTEST_SILENCE};
use crate::jobs::store::query::StoredSchedule;
use crate::jobs::store::type_limits::RATE_SLICES;
use crate::store::lease;

/// The version of the layout that this release writes.
pub(super) const VERSION: u32 = 2;
/// The text before the version, in the error with which a script refuses a newer layout.
pub(super) const NEWER_FORMAT: &str = "the store now has format ";

/// The names of the keys, in the order in which `layout.lua` expects them.
pub(super) const KEYS: [&str; 11] =
    ["meta", "jobs", "index", "events", "due", "due_groups", "schedules", "senders", "paused", "groups", "workers"];
/// The index of the hash `meta` in [`KEYS`].
pub(super) const META: usize = 0;
/// The index of the event stream in [`KEYS`].
pub(super) const EVENTS: usize = 3;
/// How many of the [`KEYS`] the script [`SAVE_ONE`] declares.
pub(super) const SAVE_ONE_KEYS: usize = 5;

/// Includes files of the folder `lua`. A file can use what the files before it declare.
macro_rules! lua_files {
    ($($name:literal),+) => { concat!($(include_str!(concat!("lua/", $name, ".lua"))),+) };
}

/// Includes a file whose declarations no later file uses. Lua allows 200 local variables at a time.
macro_rules! lua_block {
    ($name:literal) => {
        concat!("do\n", lua_files!($name), "end\n")
    };
}

pub(super) static READ: LazyLock<Script> = LazyLock::new(|| script(lua_files!("layout", "status", "listings", "read")));

pub(super) static SAVE_ONE: LazyLock<Script> = LazyLock::new(|| script(lua_files!("save_one")));

pub(super) static WRITE: LazyLock<Script> = LazyLock::new(|| {
    script(concat!(
        lua_files!("layout", "status", "request", "pending", "lines", "events", "rate", "types", "leases", "groups"),
        lua_files!("queueing", "saves", "edits", "runs", "changes"),
        lua_block!("claim"),
        lua_files!("completions", "expiries"),
        lua_block!("sweep"),
        lua_files!("commit"),
    ))
});

/// Makes a script of the source, after the constants that it names.
fn script(source: &str) -> Script {
    let constants = [
        ("VERSION", VERSION.to_string()),
        ("NEWER_FORMAT", format!("{NEWER_FORMAT:?}")),
        ("BATCH", limits::BATCH.to_string()),
        ("LOG_LINES", limits::LOG_LINES.to_string()),
        ("KEPT_EVENTS", limits::EVENTS.to_string()),
        ("HISTORY_MINUTES", limits::HISTORY_MINUTES.to_string()),
        ("PAUSED_SCHEDULE", StoredSchedule::PAUSED.to_string()),
        ("MAX_SIGNALS", limits::SIGNALS.to_string()),
        ("LOST_LEASES", limits::LOST_LEASES.to_string()),
        ("LOST_LEASES_ERROR", format!("{:?}", limits::lost_leases_error())),
        ("LONGEST_SILENCE", LONGEST_SILENCE.to_string()),
        ("SHORTEST_SILENCE", SHORTEST_SILENCE.to_string()),
        ("RECENT_FOR", millis(lease::SHORTEST).to_string()),
        ("RATE_SLICES", RATE_SLICES.to_string()),
        ("WORKERS_TOKEN", WORKERS_TOKEN.to_string()),
        ("WORKERS_LEASE", WORKERS_LEASE.to_string()),
        ("TRANSFER_BYTES", limits::TRANSFER_BYTES.to_string()),
        ("ENTRIES_PER_READ", ENTRIES_PER_READ.to_string()),
        ("NAMES_PER_READ", NAMES_PER_READ.to_string()),
    ];
    let mut text = String::new();
    for (name, value) in constants.iter().filter(|(name, _)| source.contains(name)) {
        let _ = writeln!(text, "local {name} = {value}");
    }
    Script::new(&(text + source))
}
