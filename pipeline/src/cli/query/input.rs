//! The files that a query reads, and how far it has come.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::answering::Answering;
use crate::Error;
use crate::cli::note;
use crate::core::lock;
use crate::records::{Format, Options, Reader};

pub(super) struct Inputs {
    inputs: Vec<Input>,
    options: Options,
    progress: ProgressBar,
}

struct Input {
    /// `None` is stdin.
    path: Option<PathBuf>,
    /// `None` for a pipe, on which reading may wait.
    size: Option<u64>,
}

impl Inputs {
    /// Finds a missing file before any other is read.
    pub fn new(paths: Vec<PathBuf>, options: Options) -> Result<Self, Error> {
        let input = |path: PathBuf| {
            if path == Path::new("-") {
                return Ok(Input { path: None, size: None });
            }
            let metadata = fs::metadata(&path).map_err(|error| format!("{}: {error}", path.display()))?;
            Ok(Input { size: metadata.is_file().then_some(metadata.len()), path: Some(path) })
        };
        if paths.is_empty() && io::stdin().is_terminal() {
            note("reading JSON lines from the terminal; Ctrl-D ends them");
        }
        let paths = if paths.is_empty() { vec!["-".into()] } else { paths };
        let inputs = paths.into_iter().map(input).collect::<Result<Vec<_>, String>>()?;
        let total = inputs.iter().map(|input| input.size).sum();
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
        let progress = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden()).with_style(style);
        Ok(Self { inputs, options, progress })
    }

    pub fn progress(&self) -> ProgressBar {
        self.progress.clone()
    }

    pub fn feed(self, answering: &Mutex<Answering>, on_new_timer: impl Fn()) -> Result<(), Error> {
        for input in &self.inputs {
            let name = input.path.as_ref().map_or("stdin".into(), |path| path.display().to_string());
            let mut reader = self.open(input).map_err(|error| format!("{name}: {error}"))?;
            lock(answering).begin_file(name.clone(), input.size.is_some());
            while reader.wait().map_err(|error| format!("{name}: {error}"))? {
                let mut answering = lock(answering);
                answering.take_from(&mut reader)?;
                answering.pause(input.size.is_none())?;
                if answering.until_timer().is_some() {
                    on_new_timer();
                }
                self.show_progress();
            }
            reader.remark().inspect(|remark| self.progress.suspend(|| note(format!("{name}: {remark}"))));
        }
        Ok(())
    }

    fn open(&self, input: &Input) -> Result<Reader, Error> {
        let Some(path) = &input.path else { return Ok(Reader::new(io::stdin(), self.options.clone())?) };
        let bytes: Box<dyn Read + Send> = Box::new(self.progress.wrap_read(File::open(path)?));
        Ok(Reader::new(bytes, self.options.clone().or_format(Format::of(path)))?)
    }

    fn show_progress(&self) {
        let is_long = || self.progress.length().is_some() && self.progress.elapsed() > Duration::from_millis(500);
        if self.progress.is_hidden() && is_long() && io::stderr().is_terminal() {
            self.progress.set_draw_target(ProgressDrawTarget::stderr_with_hz(5));
        }
    }
}
