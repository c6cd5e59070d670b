//! Kills a worker's commands when the worker dies without the chance to do so itself, as after a SIGKILL.
//!
//! The watchdog is a second process, which reads from a pipe which process groups are running. The system closes the
//! pipe however the worker ends, and the watchdog then kills the groups that are left.
//!
//! The watchdog is a shell script rather than a second copy of this program. A copy would repeat whatever a user's
//! `main` does first, and `killall -9` would end it together with the worker.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::Pid;

use crate::cli::console::warn;
use crate::core::lock;

const SHELL: &str = "/bin/sh";

/// The script uses only what POSIX builds into a shell. `groups` has a space on both sides of each id.
const SCRIPT: &str = r#"
trap '' HUP INT QUIT TERM
groups=' '
while read -r change group; do
    case $change in
        add) groups="$groups$group " ;;
        remove) groups="${groups%% $group *} ${groups#* $group }" ;;
    esac
done
for group in $groups; do
    kill -s KILL -- "-$group"
done
"#;

/// The worker's handle to its watchdog process.
#[derive(Clone)]
pub(super) struct Watchdog(Arc<Mutex<WatchdogState>>);

/// The watchdog process, and the groups that it has been told of.
#[derive(Default)]
struct WatchdogState {
    process: Option<Child>,
    groups: BTreeSet<i32>,
    has_warned: bool,
}

/// A process group that the watchdog kills if the worker dies before this value is dropped.
pub(super) struct WatchedGroup {
    watchdog: Watchdog,
    group: i32,
}

impl Watchdog {
    pub fn start() -> Self {
        let mut state = WatchdogState::default();
        state.restart();
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn watch(&self, group: Pid) -> WatchedGroup {
        let group = group.as_raw_nonzero().get();
        let mut state = lock(&self.0);
        if state.groups.insert(group) {
            state.send("add", group);
        }
        WatchedGroup { watchdog: self.clone(), group }
    }
}

impl Drop for WatchedGroup {
    fn drop(&mut self) {
        let mut state = lock(&self.watchdog.0);
        if state.groups.remove(&self.group) {
            state.send("remove", self.group);
        }
    }
}

impl WatchdogState {
    /// Tells the watchdog of a change to `groups`, and replaces a watchdog that has gone.
    fn send(&mut self, change: &str, group: i32) {
        let is_sent = self.process.as_mut().is_some_and(|process| write_line(process, change, group).is_ok());
        if !is_sent {
            self.restart();
        }
    }

    /// Starts a new watchdog process in place of the old one. A failure is reported once.
    fn restart(&mut self) {
        if let Some(mut old) = self.process.take() {
            // The old watchdog must not see its pipe close, or it would kill commands that are still wanted.
            let _ = old.kill();
            let _ = old.wait();
        }
        if let Err(error) = self.spawn()
            && !self.has_warned
        {
            self.has_warned = true;
            warn(format!("cannot start {SHELL}, so commands would go on if this worker were killed: {error}"));
        }
    }

    /// Starts the script, and tells it of all the groups that are running.
    fn spawn(&mut self) -> io::Result<()> {
        let mut command = Command::new(SHELL);
        command.args(["-c", SCRIPT]).env_clear().current_dir("/");
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own, the watchdog outlives a signal to the worker's whole group.
        let process = self.process.insert(command.process_group(0).spawn()?);
        for &group in &self.groups {
            write_line(process, "add", group)?;
        }
        Ok(())
    }
}

/// Sends the line in one write, so that the watchdog never reads a part of an id.
fn write_line(process: &mut Child, change: &str, group: i32) -> io::Result<()> {
    let pipe = process.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
    pipe.write_all(format!("{change} {group}\n").as_bytes())
}
