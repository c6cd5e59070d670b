//! When a program is asked to stop.

use std::io;

use futures_util::FutureExt;

/// Ends at Ctrl-C, a closed terminal, or the signal with which a service manager stops a program. It listens from the
/// moment it is called, and those signals then do not end the process. Each part that has to stop can take a clone.
///
/// # Panics
///
/// Outside a tokio runtime with its I/O driver, which `#[tokio::main]` has.
pub fn stop_signal() -> io::Result<impl Future<Output = ()> + Clone + Send + 'static> {
    Ok(listen()?.shared())
}

#[cfg(unix)]
fn listen() -> io::Result<impl Future<Output = ()>> {
    use futures_util::future::select_all;
    use tokio::signal::unix::{SignalKind, signal};
    let mut signals =
        [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?];
    Ok(async move { drop(select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await) })
}

#[cfg(windows)]
fn listen() -> io::Result<impl Future<Output = ()>> {
    let mut ctrl_c = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = ctrl_c.recv().await })
}
