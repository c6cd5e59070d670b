//! When a program is asked to stop.

use std::{io, process};

use futures_util::FutureExt;
use tokio::signal::ctrl_c;

/// Ends at Ctrl-C, a closed terminal, or the signal with which a service manager stops a program. It listens from the
/// moment it is called, and each part that has to stop can take a clone. A Ctrl-C after that ends the process at once.
///
/// # Panics
///
/// Outside a tokio runtime with its I/O driver, which `#[tokio::main]` has.
pub fn stop_signal() -> io::Result<impl Future<Output = ()> + Clone + Send + 'static> {
    let stop = first_signal()?.shared();
    tokio::spawn(stop.clone().then(async |()| {
        if ctrl_c().await.is_ok() {
            process::exit(130);
        }
    }));
    Ok(stop)
}

#[cfg(unix)]
pub(crate) fn first_signal() -> io::Result<impl Future<Output = ()>> {
    use std::io::IsTerminal;

    use futures_util::future::select_all;
    use tokio::signal::unix::{SignalKind, signal};

    // Listening for a hangup would undo `nohup`, which takes the output off the terminal.
    let hangup = (io::stdout().is_terminal() || io::stderr().is_terminal()).then(SignalKind::hangup);
    let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
    let mut signals = kinds.map(signal).collect::<io::Result<Vec<_>>>()?;
    Ok(async move { drop(select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await) })
}

#[cfg(windows)]
pub(crate) fn first_signal() -> io::Result<impl Future<Output = ()>> {
    let mut ctrl_c = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = ctrl_c.recv().await })
}
