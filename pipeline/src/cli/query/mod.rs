//! `pipeline query`.

mod answering;
mod input;
mod messages;
mod print;
mod rows;
mod time_check;

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use clap::Args;

use self::answering::Answering;
use self::input::Inputs;
use self::messages::Messages;
use self::print::{Output, Printer};
use crate::Error;
use crate::core::lock;
use crate::query::{Operators, Query};
use crate::records::{Decimal, Format, Options, TimeSpelling, TimeUnit, parse_duration};

pub(super) const EXAMPLES: &str = "\
Examples:
  pipeline query '.where(status >= 500).path' requests.jsonl
  pipeline query '.group-by(user).amount.sum().collapse().top(10)' sales.csv --output table
  pipeline query 'user:action:*.group-by(id).after(1h, action=\"login\")' events.jsonl --time at
  tail -f requests.jsonl | pipeline query '.group-by(status).rate(10s)'";

#[derive(Args)]
pub(super) struct Arguments {
    /// Starts with `.` for every record, or with a glob for their field `topic`
    query: String,
    /// JSON lines, JSON, CSV or TSV, gzipped or not [default: stdin]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The field with each record's time [default: the wall clock]
    #[arg(long, value_name = "FIELD")]
    time: Option<String>,
    /// The period of operators that name none [default: the whole input]
    #[arg(long, value_parser = period, value_name = "DURATION")]
    period: Option<Duration>,
    /// How far out of order the times may be; `all` sorts the whole input
    #[arg(long, value_parser = delay, default_value = "1m", value_name = "DURATION|all")]
    delay: Duration,
    /// Take this field as the message, rather than the record
    #[arg(long, value_name = "FIELD")]
    value: Option<String>,
    /// Drop and count what is invalid, rather than stop
    #[arg(long)]
    skip_invalid: bool,
    /// How results are printed
    #[arg(long, short, default_value = "json")]
    output: Output,
    /// Print each result with its time, which for a period is its start
    #[arg(long)]
    with_time: bool,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Args)]
#[command(next_help_heading = "Reading")]
struct Reading {
    /// jsonl, json, csv or tsv [default: by the file's extension, or else jsonl]
    #[arg(long)]
    format: Option<Format>,
    /// How times are spelled, such as '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "PATTERN", requires = "time")]
    time_format: Option<String>,
    /// What epoch numbers count: s, ms, us, ns, or serial for a spreadsheet's days
    #[arg(long, value_name = "UNIT", requires = "time")]
    time_unit: Option<TimeUnit>,
    /// For text that is not UTF-8, such as windows-1252
    #[arg(long, value_name = "LABEL")]
    encoding: Option<String>,
    /// The character between a table's cells, or `tab`
    #[arg(long, value_parser = separator, value_name = "CHARACTER")]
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
}

fn period(text: &str) -> Result<Duration, String> {
    let period = parse_duration(text).map_err(|error| error.to_string())?;
    if period.is_zero() { Err("a period cannot be zero".into()) } else { Ok(period) }
}

fn delay(text: &str) -> Result<Duration, String> {
    if text == "all" { Ok(Duration::MAX) } else { parse_duration(text).map_err(|error| format!("{error}, or `all`")) }
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[separator] if !b"\"\r\n".contains(&separator) => Ok(separator),
        _ => Err("expected one ASCII character, or `tab`"),
    }
}

enum News {
    /// The next timer may be another.
    Progress,
    Ended(Result<(), Error>),
}

pub(super) fn run(arguments: Arguments, operators: &Operators) -> Result<(), Error> {
    let Arguments { query, files, time, period, delay, value, skip_invalid, output, with_time, reading } = arguments;
    let query = period.into_iter().fold(Query::parse_with(&query, operators)?, Query::period).delay(delay);
    query.warnings().iter().for_each(super::warn);
    let is_on_wall_clock = time.is_none();
    let messages =
        Messages::new(&query, time, value, TimeSpelling { format: reading.time_format, unit: reading.time_unit });
    let options = Options::default()
        .format(reading.format)
        .encoding(reading.encoding)
        .separator(reading.separator)
        .header_line(reading.header_line)
        .no_header(reading.no_header)
        .decimal(reading.decimal)
        .keep_totals(reading.keep_totals)
        .no_quotes(reading.no_quotes)
        .fields(messages.named_fields());
    let inputs = Inputs::new(files, options)?;
    let printer = Printer::new(output, with_time, query.grouping(), inputs.progress());
    let answering = Arc::new(Mutex::new(Answering::new(&query, messages, printer, is_on_wall_clock, skip_invalid)));

    // Reading blocks, so it has a thread of its own, and this one fires the timers.
    let (news, inbox) = mpsc::sync_channel(1);
    let shared = answering.clone();
    thread::spawn(move || {
        let result = inputs.feed(&shared, || drop(news.try_send(News::Progress)));
        drop(news.send(News::Ended(result)));
    });
    let result = loop {
        let patience = lock(&answering).until_timer().unwrap_or(Duration::MAX);
        match inbox.recv_timeout(patience) {
            Ok(News::Progress) => {}
            Ok(News::Ended(result)) => break result,
            Err(RecvTimeoutError::Disconnected) => break Err("an operator panicked".into()),
            Err(RecvTimeoutError::Timeout) => {
                let mut answering = lock(&answering);
                if let Err(error) = answering.tick().and_then(|()| answering.pause(true)) {
                    break Err(error);
                }
            }
        }
    };
    lock(&answering).conclude(result)
}
