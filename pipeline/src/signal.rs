//! Listens for the signals that ask a program to stop.

use std::{io, process};

use futures_util::FutureExt;
use tokio::signal::ctrl_c;

/// Returns a future that ends at Ctrl-C, when the terminal is closed, or at the signal with which a service manager
/// stops a program.
///
/// The future listens from the moment this function is called. Each part of the program that must stop can clone it.
/// A further Ctrl-C ends the process at once.
///
/// # Panics
///
/// Panics outside a tokio runtime with its I/O driver, which `#[tokio::main]` has.
///
/// # Errors
///
/// Fails if the operating system refuses to install a signal handler.
pub fn stop_signal() -> io::Result<impl Future<Output = ()> + Clone + Send + 'static> {
    let stop = first_signal()?.shared();
    tokio::spawn(stop.clone().then(async |()| {
        if ctrl_c().await.is_ok() {
            // Shells report a process that was ended by SIGINT with this status.
            process::exit(130);
        }
    }));
    Ok(stop)
}

/// Returns a future that ends at the first SIGINT or SIGTERM, or at SIGHUP if the output is a terminal.
#[cfg(unix)]
pub(crate) fn first_signal() -> io::Result<impl Future<Output = ()>> {
    use std::io::IsTerminal;

    use futures_util::future::select_all;
    use tokio::signal::unix::{SignalKind, signal};

    let mut signals = vec![signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
    // Listening for a hangup would undo `nohup`, which takes the output off the terminal.
    if io::stdout().is_terminal() || io::stderr().is_terminal() {
        signals.push(signal(SignalKind::hangup())?);
    }
    Ok(async move {
        select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    })
}

/// Returns a future that ends at the first Ctrl-C.
#[cfg(windows)]
pub(crate) fn first_signal() -> io::Result<impl Future<Output = ()>> {
    let mut ctrl_c = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = ctrl_c.recv().await })
}
