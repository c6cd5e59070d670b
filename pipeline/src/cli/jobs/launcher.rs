//! Starts the command of `pipeline jobs work`, and sees to it that the command outlives neither its job nor its worker.

use std::ffi::OsString;
use std::io;
use std::process::Stdio;
use std::time::Duration;

#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};
use tokio::time::sleep;

#[cfg(unix)]
use super::watchdog::{Watchdog, WatchedGroup};
use crate::core::report;
use crate::jobs::Job;

/// Starts one command line, once for each job.
pub(super) struct CommandLauncher {
    /// The program, followed by its arguments.
    command_line: Vec<OsString>,
    #[cfg(unix)]
    watchdog: Watchdog,
}

/// A command that has been started. If it is dropped before it has ended, it is killed with all that it has started.
pub(super) struct RunningCommand {
    pub child: Child,
    #[cfg(unix)]
    _watched: Option<WatchedGroup>,
}

impl CommandLauncher {
    pub fn new(command_line: Vec<OsString>) -> Self {
        Self {
            command_line,
            #[cfg(unix)]
            watchdog: Watchdog::start(),
        }
    }

    /// Starts the command for a job. If the system has no room for a process, the job waits and uses no attempt.
    pub async fn start(&self, job: &Job) -> RunningCommand {
        let mut is_reported = false;
        loop {
            match self.spawn(job) {
                Ok(running) => return running,
                Err(error) if !is_reported => {
                    is_reported = true;
                    report(format_args!(
                        "cannot start the command for job {}, and will keep trying: {error}",
                        job.id()
                    ));
                }
                Err(_) => {}
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    /// Tries once to start the command, with pipes for its standard streams and the job's id in its environment.
    fn spawn(&self, job: &Job) -> io::Result<RunningCommand> {
        let mut command = Command::new(&self.command_line[0]);
        command.args(&self.command_line[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env("PIPELINE_JOB_ID", job.id().to_string()).env("PIPELINE_JOB_ATTEMPT", job.attempt().to_string());
        // In a group of its own, the command is spared the worker's Ctrl-C, and can be killed with its children.
        #[cfg(unix)]
        command.process_group(0);
        let child = command.kill_on_drop(true).spawn()?;
        Ok(RunningCommand {
            #[cfg(unix)]
            _watched: process_group(&child).map(|group| self.watchdog.watch(group)),
            child,
        })
    }
}

/// Returns the group that the child leads, unless the child has been waited for.
#[cfg(unix)]
fn process_group(child: &Child) -> Option<Pid> {
    Pid::from_raw(child.id()?.try_into().ok()?)
}

#[cfg(unix)]
impl Drop for RunningCommand {
    fn drop(&mut self) {
        if let Some(group) = process_group(&self.child) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
