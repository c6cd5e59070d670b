//! `pipeline query`: answers a query over files or stdin.
//!
//! [`QueryInputs`] reads records on a thread of its own and hands them to the [`QueryRunner`]. The runner makes a
//! message of each with the [`RecordConverter`], pushes it into the query, and gives the answers to the
//! [`AnswerPrinter`]. Meanwhile the main thread fires the query's timers, so that answers appear even while a pipe is
//! silent. The two threads share the runner through a mutex.
//!
//! Terms:
//! - A *record* is one JSON value or table row of the input. A *message* is what the query gets for it: a value, and
//!   perhaps a time and a *topic*. The topic is the record's field `topic`, which a query can match with a glob.
//! - An *answer* is one result of the query, with its time. A query gives answers for each *period* of time, and its
//!   *timers* fire when a period or a window ends.
//! - A query follows the *wall clock* unless `--time` names a field with each record's own time. The *spelling* of such
//!   times is their format or unit.
//! - A record is *nested* if its times are inside an array. Each element of that array then becomes a message.
//! - Times are *suspect* while they look like dates in another unit than milliseconds, such as a spreadsheet's days.
//!   Their messages are *held* back until a later time settles that.

mod block;
mod converter;
mod input;
mod nested;
mod print;
mod rows;
mod runner;
mod time_check;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use clap::Args;

use self::converter::RecordConverter;
use self::input::QueryInputs;
use self::print::{AnswerPrinter, OutputFormat};
use self::runner::QueryRunner;
use super::console::warn;
use crate::Error;
use crate::core::lock;
use crate::query::{Operators, Query};
use crate::records::{
    Decimal, Format, Options, Period, TimeSpelling, TimeUnit, TimeZone, available_cores, parse_duration,
};

pub(super) const EXAMPLES: &str = "\
Examples:
  pipeline query '.where(status >= 500).path' requests.jsonl
  pipeline query '.group-by(user).amount.sum().collapse().top(10)' sales.csv --output table
  pipeline query 'user:action:*.group-by(id).after(1h, action=\"login\")' events.jsonl --time at
  pipeline query '.sort(tip / fare desc).limit(10)' trips.csv --output table
  pipeline query '.user.count-distinct(1mo)' visits.csv --time at --time-zone Europe/Berlin --with-time
  pipeline query '.group-by(eventName).rate(1h)' cloudtrail/*.json.gz --time Records.eventTime
  tail -f requests.jsonl | pipeline query '.group-by(status).rate(10s)'";

#[derive(Args)]
pub(super) struct QueryArgs {
    /// Starts with `.` for every record, or with a glob for their field `topic`
    query: String,
    /// JSON lines, JSON, CSV or TSV, gzipped or not [default: stdin]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The field with each record's time; with Records.eventTime, each element of the array Records is a record
    /// [default: the wall clock]
    #[arg(long, value_name = "FIELD")]
    time: Option<String>,
    /// The period of operators that name none, such as 15m, 1d, 1w or 3mo [default: the whole input]
    #[arg(long, value_parser = parse_period, value_name = "PERIOD")]
    period: Option<Period>,
    /// The zone of the periods and of times without an offset, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<TimeZone>,
    /// How far out of order the times may be; `all` sorts the whole input [default: 1m, or all for arrays in files]
    #[arg(long, value_parser = parse_delay, value_name = "DURATION|all")]
    delay: Option<Duration>,
    /// Take this field as the message, rather than the record
    #[arg(long, value_name = "FIELD")]
    value: Option<String>,
    /// Drop and count what is invalid, rather than stop
    #[arg(long)]
    skip_invalid: bool,
    /// How results are printed
    #[arg(long, short, default_value = "json")]
    output: OutputFormat,
    /// Print each result with its time, which for a period is its start
    #[arg(long)]
    with_time: bool,
    #[command(flatten)]
    reading: ReadingArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Reading")]
struct ReadingArgs {
    /// jsonl, json, csv or tsv [default: by the file's extension, or else jsonl]
    #[arg(long)]
    format: Option<Format>,
    /// How times are spelled, such as '%d/%m/%Y %H:%M', for --time, min, max and sort
    #[arg(long, value_name = "PATTERN")]
    time_format: Option<String>,
    /// What epoch numbers count: s, ms, us, ns, or serial for a spreadsheet's days
    #[arg(long, value_name = "UNIT", requires = "time")]
    time_unit: Option<TimeUnit>,
    /// For text that is not UTF-8, such as windows-1252
    #[arg(long, value_name = "LABEL")]
    encoding: Option<String>,
    /// The character between a table's cells, or `tab`
    #[arg(long, value_parser = parse_separator, value_name = "CHARACTER")]
    separator: Option<u8>,
    /// The line that names a table's columns
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    header_line: Option<u64>,
    /// Take a table's first row as a record, and call the columns column1, column2 and so on
    #[arg(long)]
    no_header: bool,
    /// How a table writes numbers: point (1,234.5), comma (1.234,5) or plain (1234.5 only)
    #[arg(long, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// Take a table's last row as a record even if it looks like totals
    #[arg(long)]
    keep_totals: bool,
    /// Take a quote in a table as text like any other
    #[arg(long)]
    no_quotes: bool,
    /// How many threads parse a file of JSON lines, CSV or TSV [default: one for each core, up to 8]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

fn parse_period(text: &str) -> Result<Period, String> {
    let period = text.parse::<Period>().map_err(|error| error.to_string())?;
    if period.is_zero() { Err("a period cannot be zero".into()) } else { Ok(period) }
}

fn parse_delay(text: &str) -> Result<Duration, String> {
    if text == "all" { Ok(Duration::MAX) } else { parse_duration(text).map_err(|error| format!("{error}, or `all`")) }
}

fn parse_separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[separator] if !b"\"\r\n".contains(&separator) => Ok(separator),
        _ => Err("expected one ASCII character, or `tab`"),
    }
}

/// What the reading thread tells the main thread.
enum ReaderEvent {
    /// The time of the query's next timer may have changed.
    TimerChanged,
    /// All inputs have been read, or reading has failed.
    Ended(Result<(), Error>),
}

/// Builds the query and its inputs from the arguments, and prints its answers until the inputs end.
pub(super) fn run(arguments: QueryArgs, operators: &Operators) -> Result<(), Error> {
    let QueryArgs { query, files, time, period, time_zone, delay, value, skip_invalid, output, with_time, reading } =
        arguments;
    let mut query = Query::parse_with(&query, operators)?;
    if let Some(period) = period {
        query = query.period(period);
    }
    if let Some(delay) = delay {
        query = query.delay(delay);
    }
    if let Some(pattern) = &reading.time_format {
        query = query.time_format(pattern);
    }
    let zone = time_zone.unwrap_or_default();
    let query = query.time_zone(zone.clone());
    query.warnings().iter().for_each(warn);
    let is_on_wall_clock = time.is_none();
    let converter = RecordConverter::new(
        &query,
        time,
        value,
        TimeSpelling { format: reading.time_format, unit: reading.time_unit },
        &zone,
    );
    let options = Options::default()
        .format(reading.format)
        .encoding(reading.encoding)
        .separator(reading.separator)
        .header_line(reading.header_line)
        .no_header(reading.no_header)
        .decimal(reading.decimal)
        .keep_totals(reading.keep_totals)
        .no_quotes(reading.no_quotes)
        .fields(converter.named_fields());
    let threads = reading.threads.map_or_else(available_cores, usize::from);
    let inputs = QueryInputs::new(files, options, threads)?;
    let printer = AnswerPrinter::new(output, with_time.then_some(zone), query.grouping(), inputs.progress());
    let mut runner = QueryRunner::new(&query, converter, printer, is_on_wall_clock, skip_invalid);
    // Files of nested records overlap in time. A pipe keeps its delay, because it may never end.
    if delay.is_none() && inputs.are_regular_files() {
        runner.sort_nested_records();
    }
    // With `limit(0)`, the query ends before any input.
    if runner.is_finished() {
        return runner.finish(Ok(()));
    }
    let runner = Arc::new(Mutex::new(runner));

    // Reading blocks, so it has a thread of its own, and this thread fires the timers.
    let (sender, receiver) = mpsc::sync_channel(1);
    let shared_runner = runner.clone();
    thread::spawn(move || {
        let result = inputs.read_into(&shared_runner, || {
            // If the channel is full, the main thread is about to wake anyway.
            let _ = sender.try_send(ReaderEvent::TimerChanged);
        });
        let _ = sender.send(ReaderEvent::Ended(result));
    });
    let result = fire_timers(&runner, &receiver);
    lock(&runner).finish(result)
}

/// Fires the query's timers as they fall due, until the reading thread or the query has ended.
fn fire_timers(runner: &Mutex<QueryRunner>, events: &mpsc::Receiver<ReaderEvent>) -> Result<(), Error> {
    loop {
        let timeout = lock(runner).until_next_timer().unwrap_or(Duration::MAX);
        match events.recv_timeout(timeout) {
            Ok(ReaderEvent::TimerChanged) => {}
            Ok(ReaderEvent::Ended(result)) => return result,
            Err(RecvTimeoutError::Disconnected) => return Err("an operator panicked".into()),
            Err(RecvTimeoutError::Timeout) => {
                let mut runner = lock(runner);
                // If the reading thread has ended the query, its result is still to come, and may be an error.
                let was_finished = runner.is_finished();
                runner.tick()?;
                if runner.is_finished() && !was_finished {
                    return Ok(());
                }
                runner.flush(true)?;
            }
        }
    }
}
