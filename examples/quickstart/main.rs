//! Triages a USGS earthquake feed: `cargo run -p quickstart [FEED.csv]`.

mod feed;

use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context as _;
use feed::{BadRow, Columns, Quake};
use pipeline::prelude::*;

#[derive(Debug)]
enum Severity {
    Unknown,
    Minor,
    Moderate,
    Strong,
}

struct Summary(String);

#[step]
fn parse(#[input] row: &str, #[state] columns: &Columns) -> Result<Quake, BadRow> {
    columns.read(row)
}

#[step]
fn classify(#[current] quake: &Quake) -> Severity {
    match quake.magnitude {
        Some(6.0..) => Severity::Strong,
        Some(4.5..) => Severity::Moderate,
        Some(_) => Severity::Minor,
        None => Severity::Unknown,
    }
}

#[step]
fn describe(#[current] quake: &Quake, #[current] severity: &Severity) -> Summary {
    let magnitude = quake.magnitude.map_or("?".to_owned(), |magnitude| magnitude.to_string());
    Summary(format!("{severity:?} M{magnitude}, {}, {}", quake.place, quake.time))
}

fn is_alert(severity: &Severity) -> bool {
    matches!(severity, Severity::Moderate | Severity::Strong)
}

#[sink]
fn print(#[current] summary: &Summary) -> io::Result<()> {
    writeln!(io::stdout(), "ALERT {}", summary.0)
}

#[sink(background, in_order)]
fn archive(#[current] quake: &Quake, #[state] mut file: &File) -> io::Result<()> {
    file.write_all((serde_json::to_string(quake)? + "\n").as_bytes())
}

#[tokio::main]
async fn main() -> ExitCode {
    triage().await.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

async fn triage() -> anyhow::Result<ExitCode> {
    let bytes = match env::args_os().nth(1).map(PathBuf::from) {
        Some(path) => fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?,
        None => include_bytes!("sample.csv").to_vec(),
    };
    let (columns, rows) = feed::split(&bytes)?;
    let alerts_path = env::temp_dir().join(format!("quake-alerts-{}.jsonl", UidGenerator::default().generate()));

    let pipeline = Pipeline::<String>::builder("triage")
        .state(columns)
        .state(File::create_new(&alerts_path)?)
        .step(parse)
        .step(classify)
        .step(describe)
        .sink(print.when_result(is_alert))
        .sink(archive.when_result(is_alert).wrap(Retry::attempts(3)))
        .build()?;

    let (mut events, mut alerts, mut exit) = (0, 0, ExitCode::SUCCESS);
    for (line, row) in rows {
        match pipeline.run(row).await {
            Ok(output) => {
                events += 1;
                alerts += output.results().all().filter(|severity| is_alert(severity)).count();
            }
            Err(error) if error.error().is::<BadRow>() => {
                eprintln!("line {line}: {}", error.error());
                exit = ExitCode::FAILURE;
            }
            Err(error) => return Err(error.into()),
        }
    }
    pipeline.close().await?; // waits for the background sink

    println!("Alerts written to {}", alerts_path.display());
    println!("{events} events, {alerts} alerts");
    Ok(exit)
}
