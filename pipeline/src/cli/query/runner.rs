//! Pushes records into the query, and passes its answers to the printer.

use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::block::{BLOCK_RECORDS, FileStart, read_block};
use super::converter::RecordConverter;
use super::nested::Element;
use super::print::AnswerPrinter;
use super::time_check::HeldMessages;
use crate::Error;
use crate::cli::console::{note, warn};
use crate::query::{Cause, Evaluation, Invalid, Message, Query, WallClock};
use crate::records::{Reader, RecordError, Value, format_duration};

/// After this time, a live pipe has had long enough to show its fields, and the user is warned of the missing ones.
const MISSING_FIELD_DELAY: Duration = Duration::from_secs(2);

/// A running query, with all that lies between a record and the printed answer.
pub(super) struct QueryRunner {
    converter: RecordConverter,
    /// The messages that records are read into. Each record is written over what the query has left of an earlier one.
    block: Vec<Message>,
    evaluation: Evaluation,
    printer: AnswerPrinter,
    /// The clock that drives the query, unless the records have times of their own.
    clock: Option<WallClock>,
    files: Vec<FileStart>,
    /// The number of the last message. A message's number is its line, counted on through all the files.
    last_number: u64,
    /// Whether the current input is a regular file, on which reading never waits.
    is_regular_file: bool,
    held: Option<HeldMessages>,
    /// Whether the user has yet to be told that periods follow the wall clock, and not the times in a file.
    needs_wall_clock_note: bool,
    /// Whether the whole input is sorted if its records turn out to be nested.
    sorts_nested_records: bool,
    skips_invalid: bool,
    skipped: u64,
    /// When to warn of missing fields in a live pipe. It is `None` once that has been done.
    warn_at: Option<Instant>,
}

impl QueryRunner {
    pub fn new(
        query: &Query,
        converter: RecordConverter,
        printer: AnswerPrinter,
        on_wall_clock: bool,
        skips_invalid: bool,
    ) -> Self {
        let mut evaluation = query.start();
        let clock = on_wall_clock.then(WallClock::start);
        if let Some(clock) = clock {
            evaluation.advance(clock.now());
        }
        Self {
            converter,
            block: vec![Message::new(Value::Null); BLOCK_RECORDS],
            evaluation,
            printer,
            clock,
            files: Vec::new(),
            last_number: 0,
            is_regular_file: false,
            held: None,
            needs_wall_clock_note: on_wall_clock && query.has_timers(),
            sorts_nested_records: false,
            skips_invalid,
            skipped: 0,
            warn_at: Some(Instant::now() + MISSING_FIELD_DELAY),
        }
    }

    /// Has the whole input sorted by time, if its records turn out to be nested.
    pub fn sort_nested_records(&mut self) {
        self.sorts_nested_records = true;
    }

    /// Returns whether a `limit` has ended the query, so that no more input is needed.
    pub fn is_finished(&self) -> bool {
        self.evaluation.is_finished()
    }

    /// Notes that the next records come from another input.
    pub fn begin_file(&mut self, name: String, is_regular_file: bool) {
        self.files.push(FileStart { offset: self.last_number, name });
        self.is_regular_file = is_regular_file;
        if is_regular_file && self.needs_wall_clock_note {
            self.needs_wall_clock_note = false;
            note("periods and windows follow the wall clock; for the records' own times, give --time FIELD");
        }
    }

    /// Pushes the records that the reader has ready into the query, and prints the answers. The reader may parse on
    /// this many threads.
    pub fn process_ready(&mut self, reader: &mut Reader, threads: usize) -> Result<(), Error> {
        self.tick()?;
        if self.converter.needs_only_named_fields() {
            reader.narrow();
        }
        // If records were parsed ahead any earlier, the fields that they have would depend on the number of threads.
        if self.converter.has_sampled() {
            reader.parse_ahead(threads);
        }
        let file = self.files.last().cloned().unwrap_or_default();
        let mut block = mem::take(&mut self.block);
        let result = self.process_blocks(reader, &file, &mut block);
        self.block = block;
        result
    }

    /// Reads and pushes one block of records after another, until the reader has none ready or the query has ended.
    fn process_blocks(&mut self, reader: &mut Reader, file: &FileStart, block: &mut [Message]) -> Result<(), Error> {
        while !self.is_finished() {
            let (count, error) = read_block(reader, file, block);
            self.evaluation.prefetch(&block[..count]);
            for message in &mut block[..count] {
                self.process_record(message, file)?;
                if self.is_finished() {
                    return Ok(());
                }
            }
            match error {
                None if count < block.len() => break,
                None => {}
                Some(error @ RecordError::Invalid { .. }) => {
                    self.handle_invalid(|_| format!("{}: {error}", file.name))?
                }
                Some(error) => return Err(format!("{}: {error}", file.name).into()),
            }
        }
        Ok(())
    }

    /// Completes a message that has only its record and its number, and pushes it into the query.
    #[inline(always)]
    fn process_record(&mut self, message: &mut Message, file: &FileStart) -> Result<(), Error> {
        let number = message.number.unwrap_or(self.last_number);
        self.last_number = number;
        let place = || format!("{}: line {}", file.name, number - file.offset);
        if let Some(elements) = self.converter.split(&mut message.value) {
            return self.push_elements(elements, &place());
        }
        match self.converter.convert(&mut message.value) {
            Ok((time, topic)) => {
                message.time = time;
                message.topic = topic;
                self.push(message, place)
            }
            Err(reason) => self.handle_invalid(|_| format!("{}: {reason}", place())),
        }
    }

    /// Pushes a message into the query and prints the answers, unless its time is suspect. `place` names its record.
    #[inline(always)]
    fn push(&mut self, message: &mut Message, place: impl FnOnce() -> String) -> Result<(), Error> {
        if let Some(reason) = self.converter.suspect_times() {
            return self.hold(message.take(), format!("{}: {reason}", place()));
        }
        if self.held.is_some() {
            self.release_held();
        }
        self.evaluation.push_lent(message);
        if self.evaluation.may_have_answers() { self.print_answers() } else { Ok(()) }
    }

    /// Pushes the elements of a nested record into the query. They go in time order if that can matter.
    #[inline(never)]
    fn push_elements(&mut self, elements: Result<Vec<Element>, String>, place: &str) -> Result<(), Error> {
        let elements = match elements {
            Ok(elements) => elements,
            Err(reason) => return self.handle_invalid(|_| format!("{place}: {reason}")),
        };
        if self.sorts_nested_records {
            self.evaluation.set_delay(Duration::MAX);
        }
        let mut messages = Vec::new();
        for (position, mut element) in (1..).zip(elements) {
            match self.converter.convert_element(&mut element) {
                Ok((time, topic)) => {
                    messages.push(Message { value: element.message, topic, time, number: Some(self.last_number) });
                }
                Err(reason) => self.handle_invalid(|_| format!("{place}: element {position}: {reason}"))?,
            }
        }
        if self.converter.query().has_timers() {
            messages.sort_by_key(|message| message.time);
        }
        for message in &mut messages {
            self.push(message, || place.to_owned())?;
        }
        Ok(())
    }

    /// Keeps back a message whose time is suspect. The error of the first such message is the one that is reported.
    #[cold]
    fn hold(&mut self, message: Message, error: String) -> Result<(), Error> {
        self.held.get_or_insert_with(|| HeldMessages::new(error, self.is_regular_file)).messages.push(message);
        self.check_held()
    }

    /// Pushes the held messages into the query, since a later time has shown that theirs are right.
    #[cold]
    fn release_held(&mut self) {
        if let Some(held) = self.held.take() {
            for message in held.messages {
                self.evaluation.push(message);
            }
        }
    }

    /// Fails if the held messages have waited long enough for their times to count as wrong.
    fn check_held(&self) -> Result<(), Error> {
        match &self.held {
            Some(held) if held.is_confirmed() => Err(held.error.clone().into()),
            _ => Ok(()),
        }
    }

    /// Advances the query to the present if it follows the wall clock, and prints the answers that fall due.
    pub fn tick(&mut self) -> Result<(), Error> {
        self.check_held()?;
        if let Some(clock) = self.clock {
            self.evaluation.advance(clock.now());
        }
        self.print_answers()
    }

    /// Returns how long it is until [`Self::tick`] has something to do.
    pub fn until_next_timer(&self) -> Option<Duration> {
        let due = match &self.held {
            Some(held) => held.deadline?,
            None => self.clock?.instant(self.evaluation.due()?),
        };
        Some(due - Instant::now())
    }

    /// Writes out the answers so far. The rows of a table are written only if the next input may be long in coming.
    pub fn flush(&mut self, may_wait_long: bool) -> Result<(), Error> {
        if may_wait_long && self.converter.record_count() > 0 && self.warn_at.is_some_and(|at| at < Instant::now()) {
            self.warn_at = None;
            for warning in self.converter.warnings() {
                warn(format!("so far, {warning}"));
            }
        }
        self.printer.flush(may_wait_long)
    }

    /// Closes the open periods if the input was read to its end, and prints the last answers and the warnings.
    pub fn finish(&mut self, read_result: Result<(), Error>) -> Result<(), Error> {
        let result = read_result.and_then(|()| self.end_evaluation());
        // The answers so far are written even after an error.
        let printed = self.printer.finish();
        result?;
        printed?;
        self.converter.warnings().iter().for_each(warn);
        if self.skipped > 0 {
            warn(format!("skipped {} invalid in all", self.skipped));
        }
        Ok(())
    }

    /// Tells the query that the input has ended, and prints its last answers. Fails if messages are still held.
    fn end_evaluation(&mut self) -> Result<(), Error> {
        self.tick()?;
        if let Some(held) = self.held.take() {
            return Err(held.error.into());
        }
        self.evaluation.end();
        self.print_answers()
    }

    /// Passes the answers that the query has ready to the printer, and deals with the invalid messages among them.
    fn print_answers(&mut self) -> Result<(), Error> {
        while let Some(answer) = self.evaluation.next_answer() {
            match answer {
                Ok(answer) => self.printer.print(answer)?,
                Err(invalid) => self.handle_invalid(|runner| runner.describe_invalid(&invalid))?,
            }
        }
        Ok(())
    }

    /// Words an error of the query, with the file and the line of its message and with advice on the options.
    fn describe_invalid(&self, Invalid { number, cause }: &Invalid) -> String {
        let location = number.and_then(|number| {
            let file = self.files.iter().rfind(|file| file.offset < number)?;
            Some(format!("{}: line {}: ", file.name, number - file.offset))
        });
        let advice = match cause {
            Cause::Late { delay, .. } => {
                format!(": give --delay {} or more, or --delay all to sort the whole input", format_duration(*delay))
            }
            _ => String::new(),
        };
        format!("{}{cause}{advice}", location.unwrap_or_default())
    }

    /// Fails for an invalid record, or counts it under `--skip-invalid`. Only the first one is described.
    fn handle_invalid(&mut self, describe: impl FnOnce(&Self) -> String) -> Result<(), Error> {
        if !self.skips_invalid {
            return Err(describe(self).into());
        }
        if self.skipped == 0 {
            warn(format!("skipping what is invalid, first {}", describe(self)));
        }
        self.skipped += 1;
        Ok(())
    }
}
