//! Carries records to the query, and its answers to the printer.

use std::time::Duration;

use tokio::time::Instant;

use super::messages::Messages;
use super::print::Printer;
use super::time_check::HeldMessages;
use crate::Error;
use crate::cli::{note, warn};
use crate::query::{Cause, Evaluation, Invalid, Message, Query, WallClock};
use crate::records::{Reader, Record, RecordError, format_duration};

pub(super) struct Answering {
    messages: Messages,
    evaluation: Evaluation,
    printer: Printer,
    clock: Option<WallClock>,
    /// A message's number is its line, counted on through the files. Each has the number before its first line.
    files: Vec<(u64, String)>,
    last_number: u64,
    /// Whether the current input is a file, on which reading never waits.
    is_stored: bool,
    held: Option<HeldMessages>,
    /// Whether the wall clock sets the periods, until the user has been told that a file's times do not.
    has_wall_timers: bool,
    skips_invalid: bool,
    skipped: u64,
    /// When a live pipe has had long enough to show its fields, until the missing ones have been reported.
    warn_at: Option<Instant>,
}

impl Answering {
    pub fn new(query: &Query, messages: Messages, printer: Printer, on_wall_clock: bool, skips_invalid: bool) -> Self {
        let (mut evaluation, clock) = (query.start(), on_wall_clock.then(WallClock::start));
        clock.inspect(|clock| evaluation.advance(clock.now()));
        let has_wall_timers = on_wall_clock && query.has_timers();
        let (files, last_number, skipped) = (Vec::new(), 0, 0);
        let warn_at = Some(Instant::now() + Duration::from_secs(2));
        Self {
            messages,
            evaluation,
            printer,
            clock,
            files,
            last_number,
            is_stored: false,
            held: None,
            has_wall_timers,
            skips_invalid,
            skipped,
            warn_at,
        }
    }

    pub fn begin_file(&mut self, name: String, is_stored: bool) {
        self.files.push((self.last_number, name));
        self.is_stored = is_stored;
        if is_stored && std::mem::take(&mut self.has_wall_timers) {
            note("periods and windows follow the wall clock; for the records' own times, give --time FIELD");
        }
    }

    /// Takes the records that the reader has ready.
    pub fn take_from(&mut self, reader: &mut Reader) -> Result<(), Error> {
        self.tick()?;
        if self.messages.need_only_named_fields() {
            reader.narrow();
        }
        let (before, name) = self.files.last().cloned().unwrap_or_default();
        while let Some(record) = reader.next_ready() {
            match record {
                Ok(Record { value, line }) => match self.messages.of(value) {
                    Ok(message) => {
                        self.last_number = before + line;
                        let message = message.numbered(self.last_number);
                        match self.messages.suspect_times() {
                            Some(reason) => self.hold(message, format!("{name}: line {line}: {reason}"))?,
                            None => self.push(message)?,
                        }
                    }
                    Err(reason) => self.invalid(|_| format!("{name}: line {line}: {reason}"))?,
                },
                Err(error @ RecordError::Invalid { .. }) => self.invalid(|_| format!("{name}: {error}"))?,
                Err(error) => return Err(format!("{name}: {error}").into()),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn push(&mut self, message: Message) -> Result<(), Error> {
        if self.held.is_some() {
            self.release_held();
        }
        self.evaluation.push(message);
        self.print_answers()
    }

    /// Keeps back a message whose time is suspect. The error of the first such message is the one that is reported.
    #[cold]
    fn hold(&mut self, message: Message, error: String) -> Result<(), Error> {
        self.held.get_or_insert_with(|| HeldMessages::new(error, self.is_stored)).messages.push(message);
        self.check_held()
    }

    #[cold]
    fn release_held(&mut self) {
        if let Some(held) = self.held.take() {
            held.messages.into_iter().for_each(|message| self.evaluation.push(message));
        }
    }

    fn check_held(&self) -> Result<(), Error> {
        match &self.held {
            Some(held) if held.is_confirmed() => Err(held.error.clone().into()),
            _ => Ok(()),
        }
    }

    /// Moves the clock to now, if it is the wall clock.
    pub fn tick(&mut self) -> Result<(), Error> {
        self.check_held()?;
        self.clock.inspect(|clock| self.evaluation.advance(clock.now()));
        self.print_answers()
    }

    pub fn until_timer(&self) -> Option<Duration> {
        let due = match &self.held {
            Some(held) => held.deadline?,
            None => self.clock?.instant(self.evaluation.due()?),
        };
        Some(due - Instant::now())
    }

    /// Writes out what has been printed. A table does so only if the pause may be long.
    pub fn pause(&mut self, may_be_long: bool) -> Result<(), Error> {
        if self.warn_at.take_if(|at| may_be_long && self.messages.count() > 0 && *at < Instant::now()).is_some() {
            self.messages.warnings().iter().for_each(|warning| warn(format!("so far, {warning}")));
        }
        self.printer.flush(may_be_long)
    }

    /// Closes the open periods if the input was read to its end, and says what the user should know.
    pub fn conclude(&mut self, reading: Result<(), Error>) -> Result<(), Error> {
        let result = reading.and_then(|()| self.tick()).and_then(|()| {
            if let Some(held) = self.held.take() {
                return Err(held.error.into());
            }
            self.evaluation.end();
            self.print_answers()
        });
        result.and(self.printer.finish())?;
        self.messages.warnings().iter().for_each(warn);
        if self.skipped > 0 {
            warn(format!("skipped {} invalid in all", self.skipped));
        }
        Ok(())
    }

    #[inline]
    fn print_answers(&mut self) -> Result<(), Error> {
        while let Some(answer) = self.evaluation.next_answer() {
            match answer {
                Ok(answer) => self.printer.print(answer)?,
                Err(invalid) => self.invalid(|answering| answering.placed(&invalid))?,
            }
        }
        Ok(())
    }

    fn placed(&self, Invalid { number, cause }: &Invalid) -> String {
        let place = number.and_then(|number| {
            let (before, name) = self.files.iter().rfind(|(before, _)| *before < number)?;
            Some(format!("{name}: line {}: ", number - before))
        });
        let advice = match cause {
            Cause::Late { delay, .. } => {
                format!(": give --delay {} or more, or --delay all to sort the whole input", format_duration(*delay))
            }
            _ => String::new(),
        };
        format!("{}{cause}{advice}", place.unwrap_or_default())
    }

    fn invalid(&mut self, describe: impl FnOnce(&Self) -> String) -> Result<(), Error> {
        match self.skipped {
            _ if !self.skips_invalid => return Err(describe(self).into()),
            0 => warn(format!("skipping what is invalid, first {}", describe(self))),
            _ => {}
        }
        self.skipped += 1;
        Ok(())
    }
}
