//! Reads the files of a query one after another, and shows a progress bar if that takes long.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::runner::QueryRunner;
use crate::Error;
use crate::cli::console::note;
use crate::core::lock;
use crate::records::{Format, Options, Reader};

/// The progress bar appears once reading has taken this long.
const PROGRESS_DELAY: Duration = Duration::from_millis(500);
/// The answers from a regular file are written this often, unless they fill the printer's buffer sooner.
const FLUSH_INTERVAL: Duration = Duration::from_millis(20);

/// The files of a query, with the options for reading them.
pub(super) struct QueryInputs {
    inputs: Vec<QueryInput>,
    options: Options,
    /// How many threads may parse a regular file.
    threads: usize,
    progress: ProgressBar,
}

/// One file or pipe.
struct QueryInput {
    /// The path is `None` for stdin.
    path: Option<PathBuf>,
    /// The size is `None` for a pipe, on which reading may wait.
    size: Option<u64>,
}

impl QueryInputs {
    /// Looks at all the paths at once, so that a missing file is reported before any other is read.
    pub fn new(paths: Vec<PathBuf>, options: Options, threads: usize) -> Result<Self, Error> {
        let input = |path: PathBuf| {
            if path == Path::new("-") {
                return Ok(QueryInput { path: None, size: None });
            }
            let metadata = fs::metadata(&path).map_err(|error| format!("{}: {error}", path.display()))?;
            Ok(QueryInput { size: metadata.is_file().then_some(metadata.len()), path: Some(path) })
        };
        if paths.is_empty() && io::stdin().is_terminal() {
            note("reading JSON lines from the terminal; Ctrl-D ends them");
        }
        let paths = if paths.is_empty() { vec!["-".into()] } else { paths };
        let inputs = paths.into_iter().map(input).collect::<Result<Vec<_>, String>>()?;
        let total = inputs.iter().map(|input| input.size).sum();
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
        let progress = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden()).with_style(style);
        Ok(Self { inputs, options, threads, progress })
    }

    pub fn progress(&self) -> ProgressBar {
        self.progress.clone()
    }

    /// Returns whether no input is a pipe, so that all of them end.
    pub fn are_regular_files(&self) -> bool {
        self.inputs.iter().all(|input| input.size.is_some())
    }

    /// Reads the inputs into the runner until they end or the query does. Calls `on_new_timer` after each batch that
    /// leaves a timer pending.
    pub fn read_into(self, runner: &Mutex<QueryRunner>, on_new_timer: impl Fn()) -> Result<(), Error> {
        for input in &self.inputs {
            let name = input.path.as_ref().map_or("stdin".into(), |path| path.display().to_string());
            let mut reader = self.open(input).map_err(|error| format!("{name}: {error}"))?;
            lock(runner).begin_file(name.clone(), input.size.is_some());
            let threads = if input.size.is_some() { self.threads } else { 1 };
            let mut flushed_at = Instant::now();
            while reader.wait().map_err(|error| format!("{name}: {error}"))? {
                let mut runner = lock(runner);
                runner.process_ready(&mut reader, threads)?;
                if runner.is_finished() {
                    break;
                }
                if input.size.is_none() || flushed_at.elapsed() > FLUSH_INTERVAL {
                    runner.flush(input.size.is_none())?;
                    flushed_at = Instant::now();
                }
                if runner.until_next_timer().is_some() {
                    on_new_timer();
                }
                self.show_progress();
            }
            lock(runner).flush(false)?;
            if let Some(remark) = reader.remark() {
                self.progress.suspend(|| note(format!("{name}: {remark}")));
            }
            if lock(runner).is_finished() {
                break;
            }
        }
        Ok(())
    }

    fn open(&self, input: &QueryInput) -> Result<Reader, Error> {
        let Some(path) = &input.path else { return Ok(Reader::new(io::stdin(), self.options.clone())?) };
        let bytes: Box<dyn Read + Send> = Box::new(self.progress.wrap_read(File::open(path)?));
        Ok(Reader::new(bytes, self.options.clone().or_format(Format::of(path)))?)
    }

    /// Reveals the progress bar once reading has taken long, if the total size is known.
    fn show_progress(&self) {
        let is_long = || self.progress.length().is_some() && self.progress.elapsed() > PROGRESS_DELAY;
        if self.progress.is_hidden() && is_long() && io::stderr().is_terminal() {
            self.progress.set_draw_target(ProgressDrawTarget::stderr_with_hz(5));
        }
    }
}
