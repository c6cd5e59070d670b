//! A followed file is rotated.
#![cfg(unix)]

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;

use flate2::write::GzEncoder;
use pipeline::Error;
use pipeline::records::Value;
use pipeline::stream::plugin::{About, Batch, FileInput, InputPlugin, Supply, from_file, to_file};
use pipeline::stream::{StreamError, Trigger, Window, Workflow, aggregation};
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::*;

/// A log of numbered records, and a workflow that copies them to `out.jsonl`.
struct Logs {
    folder: Folder,
    name: &'static str,
}

impl Logs {
    fn new(name: &'static str) -> Self {
        let logs = Self { folder: Folder::new("", ""), name };
        logs.folder.write(name, "");
        logs
    }

    fn path(&self, suffix: &str) -> std::path::PathBuf {
        self.folder.path(&format!("{}{suffix}", self.name))
    }

    fn append_text(&self, suffix: &str, text: &str) {
        let mut file = File::options().append(true).create(true).open(self.path(suffix)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }

    fn append(&self, suffix: &str, numbers: Range<u64>) {
        let is_table = self.name.ends_with(".csv");
        let is_empty = self.path(suffix).metadata().map_or(true, |found| found.len() == 0);
        let header = if is_table && is_empty { "n,text\n" } else { "" };
        let line = |n| if is_table { format!("{n},x\n") } else { format!("{{\"n\":{n}}}\n") };
        self.append_text(suffix, &format!("{header}{}", String::from_iter(numbers.map(line))));
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// Gives each numbered file the next number.
    fn shift(&self) {
        for number in (1..40).rev() {
            for extension in ["", ".gz"] {
                if self.path(&format!(".{number}{extension}")).exists() {
                    self.rename(&format!(".{number}{extension}"), &format!(".{}{extension}", number + 1));
                }
            }
        }
    }

    fn rotate(&self) {
        self.shift();
        self.rename("", ".1");
    }

    fn copy(&self) {
        self.shift();
        fs::copy(self.path(""), self.path(".1")).unwrap();
    }

    fn truncate(&self) {
        File::create(self.path("")).unwrap();
    }

    fn compress(&self, suffix: &str) {
        let mut gzip = GzEncoder::new(File::create(self.path(&format!("{suffix}.gz"))).unwrap(), Default::default());
        gzip.write_all(&fs::read(self.path(suffix)).unwrap()).unwrap();
        gzip.finish().unwrap();
        fs::remove_file(self.path(suffix)).unwrap();
    }

    fn written(&self) -> Vec<u64> {
        let text = self.folder.text("out.jsonl");
        let whole = values(&text[..text.rfind('\n').unwrap_or(0)]);
        whole.iter().map(|record| record["n"].text().parse().unwrap()).collect()
    }

    async fn until(&self, count: u64) {
        until(|| self.written().len() as u64 >= count).await;
    }

    fn flow(&self, follows: bool) -> Workflow {
        let (flow, input) = (Workflow::new("logs"), from_file::<Value>(self.path("")));
        let input = if follows { input.follow() } else { input };
        flow.input("in", input).output("out", to_file(self.folder.path("out.jsonl")));
        flow.checkpoints(self.folder.path("state.db"))
    }

    /// Runs the workflow beside the actions, and returns its warnings.
    async fn run(&self, actions: impl Future<Output = ()>) -> Result<String, StreamError> {
        Ok(self.flow(true).run_until(actions).await?.warnings.concat())
    }

    /// Runs until the output has the numbers below this one, each once and in order, and expects no warning.
    async fn assert_reads(&self, count: u64) {
        assert_eq!(self.run(self.until(count)).await.unwrap(), "");
        assert_eq!(self.written(), Vec::from_iter(0..count));
    }
}

#[tokio::test]
async fn a_renamed_file_is_read_for_as_long_as_its_writer_appends() {
    let logs = Logs::new("in.csv");
    logs.append("", 0..3);
    let actions = async {
        logs.until(3).await;
        logs.rotate();
        logs.append(".1", 3..5);
        logs.until(5).await;
        logs.truncate();
        logs.append(".1", 5..7);
        logs.until(7).await;
        logs.append("", 7..9);
        logs.until(9).await;
        logs.append(".1", 9..10);
        logs.until(10).await;
        // The record without a line break shows when the file has been finished.
        logs.append_text(".1", "10,x");
        logs.until(11).await;
        logs.append_text(".1", "\n11,x\n");
        logs.until(12).await;
    };
    assert_eq!(logs.run(actions).await.unwrap(), "");
    logs.append(".1", 12..14);
    logs.append("", 14..16);
    logs.assert_reads(16).await;
}

#[tokio::test]
async fn several_rotations_while_stopped_are_read_in_order_and_older_files_are_not() {
    for [old, first, second, third] in [[".4", ".3", ".2", ".1"], ["-20231231", "-20240101", "-20240102", "-20240110"]]
    {
        let logs = Logs::new("in.csv");
        logs.append(old, 900..910);
        logs.append("", 0..3);
        logs.assert_reads(3).await;
        for (suffix, numbers) in [(first, 3..5), (second, 5..8), (third, 8..11)] {
            logs.append("", numbers);
            logs.rename("", suffix);
        }
        [old, first, second].into_iter().for_each(|suffix| logs.compress(suffix));
        logs.assert_reads(11).await;
        logs.append("", 11..13);
        logs.assert_reads(13).await;
    }
}

#[tokio::test]
async fn a_last_line_without_a_line_break_keeps_its_place() {
    let logs = Logs::new("in.jsonl");
    logs.append_text("", "{\"n\":0}\n{\"n\":1}");
    logs.assert_reads(1).await;
    logs.rotate();
    logs.append("", 2..4);
    logs.assert_reads(4).await;
}

#[tokio::test]
async fn a_copy_may_have_more_or_less_than_was_read() {
    let logs = Logs::new("in.jsonl");
    logs.append("", 0..3);
    let actions = async {
        logs.until(3).await;
        logs.append("", 3..6);
        logs.copy();
        logs.truncate();
        logs.append("", 6..20);
        logs.until(20).await;
        logs.copy();
        logs.append("", 20..22);
        logs.until(22).await;
        logs.truncate();
        logs.append("", 22..25);
        logs.until(25).await;
    };
    assert_eq!(logs.run(actions).await.unwrap(), "");
    logs.copy();
    logs.append("", 25..27);
    logs.assert_reads(27).await;
}

#[tokio::test]
async fn a_file_of_which_only_the_header_was_read_is_told_from_its_successor() {
    let logs = Logs::new("in.csv");
    logs.append("", 0..2);
    logs.assert_reads(2).await;
    logs.rotate();
    logs.append("", 2..2);
    logs.run(tokio::time::sleep(ms(1300))).await.unwrap();
    logs.append("", 2..4);
    logs.copy();
    logs.truncate();
    logs.append("", 4..9);
    logs.assert_reads(9).await;
}

#[tokio::test]
async fn a_refill_without_a_copy_is_read_whole_and_reported() {
    let logs = Logs::new("in.jsonl");
    logs.append(".1", 900..910);
    logs.append("", 0..100);
    let actions = async {
        logs.until(100).await;
        logs.truncate();
        logs.append("", 100..250);
        logs.until(250).await;
    };
    assert_has(logs.run(actions).await.unwrap(), &["truncated", "are lost"]);
    logs.truncate();
    // A writer that does not append leaves a hole up to its offset.
    logs.append_text("", &"\0".repeat(20_000));
    logs.append("", 250..260);
    assert_has(logs.run(logs.until(260)).await.unwrap(), &["are lost"]);
    logs.append("", 260..261);
    logs.assert_reads(261).await;
}

#[tokio::test]
async fn rotated_files_that_are_missing_or_unreadable_are_reported() {
    let logs = Logs::new("in.jsonl");
    logs.append("", 0..2);
    logs.assert_reads(2).await;
    logs.rename("", ".4");
    logs.append_text(".2.xz", "not gzip");
    logs.append(".1", 2..4);
    logs.append("", 4..6);
    let warnings = logs.run(logs.until(6)).await.unwrap();
    assert_has(warnings, &["in.jsonl.2.xz are left out", "deleted before it was read"]);
    assert_eq!(logs.written(), Vec::from_iter(0..6));
}

#[tokio::test]
async fn an_edited_file_is_refused_with_advice_that_keeps_the_output() {
    let logs = Logs::new("in.jsonl");
    logs.append("", 0..3);
    logs.assert_reads(3).await;
    logs.folder.write("in.jsonl", &logs.folder.text("in.jsonl").replace('2', "7"));
    assert_has(logs.run(logs.until(4)).await.unwrap_err().to_string(), &["--discard-state in"]);
}

#[tokio::test]
async fn a_run_that_no_longer_follows_reads_the_rotated_files_and_completes() {
    let logs = Logs::new("in.jsonl");
    logs.append("", 0..3);
    logs.assert_reads(3).await;
    logs.append("", 3..5);
    logs.rotate();
    logs.append("", 5..7);
    logs.flow(false).run().await.unwrap();
    assert_eq!(logs.written(), Vec::from_iter(0..7));
}

#[tokio::test]
async fn a_database_with_the_name_of_a_rotated_file_is_not_opened() {
    let logs = Logs::new("in.jsonl");
    logs.append("", 0..2);
    logs.assert_reads(2).await;
    logs.rename("", ".2");
    let _queue = pipeline::jobs::Queue::open(logs.path(".1")).await.unwrap();
    logs.append("", 2..4);
    assert_has(logs.run(logs.until(4)).await.unwrap(), &["belongs to the SQLite database"]);
    assert_eq!(logs.written(), Vec::from_iter(0..4));
}

async fn rotate_at_random(seed: u64) {
    let logs = Logs::new(if seed % 4 < 2 { "in.jsonl" } else { "in.csv" });
    let (mut generator, mut count) = (TestRng::from_seed(RngAlgorithm::ChaCha, &[seed as u8; 32]), 2);
    let mut random = |below: u64| generator.next_u64() % below;
    logs.append("", 0..count);
    logs.assert_reads(count).await;
    let mut act = async || {
        for _ in 0..8 {
            match random(7) {
                0 | 1 if seed.is_multiple_of(2) => {
                    logs.rotate();
                    logs.truncate();
                }
                0 | 1 => {
                    logs.copy();
                    logs.truncate();
                }
                2 if logs.path(".2").exists() => logs.compress(".2"),
                3 => tokio::time::sleep(ms(random(40))).await,
                _ => {
                    let before = count;
                    count += 2 + random(300);
                    logs.append("", before..count);
                }
            }
        }
        count
    };
    for _ in 0..3 {
        act().await;
        let warnings = logs.run(async { logs.until(act().await).await }).await.unwrap();
        assert!(!warnings.contains("last read"), "seed {seed}: {warnings}");
    }
    logs.append("", count..count + 2);
    logs.run(logs.until(count + 2)).await.unwrap();
    assert!(logs.written() == Vec::from_iter(0..count + 2), "seed {seed}: {:?}", logs.written());
}

#[tokio::test]
async fn random_rotations_lose_and_repeat_nothing_while_running_or_stopped() {
    futures_util::future::join_all((0..8).map(rotate_at_random)).await;
}

/// A followed file that starts from a given bookmark.
struct Resumed(FileInput<Value>, Value);

impl InputPlugin for Resumed {
    type Segment = Value;

    fn about(&self) -> About {
        self.0.about()
    }

    async fn open(&mut self, _: Option<Value>) -> Result<(), Error> {
        self.0.verify(&self.1).await?;
        self.0.open(Some(self.1.clone())).await
    }

    async fn read(&mut self, batch: &mut Batch<Value>) -> Result<Supply, Error> {
        self.0.read(batch).await
    }
}

#[tokio::test]
async fn a_bookmark_of_version_1_is_carried_on_through_a_rotation() {
    let logs = Logs::new("in.csv");
    logs.append(".1", 900..910);
    logs.append("", 0..4);
    let mut text = flate2::Crc::new();
    text.update(logs.folder.text("in.csv").as_bytes());
    let bookmark = values(&format!(r#"{{"records":3,"text":[{},{}]}}"#, text.amount(), text.sum())).remove(0);
    logs.append("", 4..6);
    logs.rotate();
    logs.compress(".1");
    logs.append("", 6..9);

    let flow = Workflow::new("logs");
    let input = Resumed(from_file(logs.path("")).follow(), bookmark);
    flow.input("in", input).output("out", to_file(logs.folder.path("out.jsonl")));
    flow.run_until(logs.until(6)).await.unwrap();
    assert_eq!(logs.written(), Vec::from_iter(3..9));
}

#[tokio::test]
async fn a_followed_file_is_idle_when_it_is_read_to_its_end_but_not_while_it_is_missing() {
    let logs = Logs::new("in.jsonl");
    logs.rotate();
    let flow = Workflow::new("idle");
    let (sender, busy) = live::<i64>(&flow, "busy");
    let quiet = flow.input("quiet", from_file::<i64>(logs.path("")).follow()).idle_timeout(ms(50));
    let tens = busy.merge(&quiet).task("tens").window(Window::fixed("w", |n: &i64| *n, 10), aggregation::count());
    let fired = collect("out", &tens.trigger(Trigger::watermark().discarding()));
    let actions = async {
        for n in [1, 2, 11] {
            sender.send(n).await.unwrap();
        }
        tokio::time::sleep(ms(1000)).await;
        assert_eq!(lowers(&fired), []);
        logs.truncate();
        until(|| !lowers(&fired).is_empty()).await;
    };
    flow.run_until(actions).await.unwrap();
    assert_eq!(lowers(&fired), [(0, 2)]);
}

#[tokio::test]
async fn a_rotated_file_whose_name_has_no_place_in_the_order_is_reported() {
    for [first, second] in [[".1", ".2"], ["-31-01-2024", "-01-02-2024"], [".bak1", ".bak2"]] {
        let logs = Logs::new("in.jsonl");
        logs.append("", 0..3);
        logs.assert_reads(3).await;
        logs.rename("", first);
        logs.append("", 3..5);
        logs.rename("", second);
        logs.append("", 5..7);
        assert_has(logs.run(logs.until(5)).await.unwrap(), &[&format!("in.jsonl{second} is newer than what was read")]);
    }
}

#[tokio::test]
async fn a_file_that_was_empty_at_the_stop_is_found_under_any_name() {
    let logs = Logs::new("in.jsonl");
    let flow = logs.flow(true);
    let monitor = flow.monitor();
    flow.run_until(until(|| monitor.summary().checkpoint.is_some())).await.unwrap();
    logs.append("", 0..3);
    logs.rename("", ".old");
    logs.append("", 3..5);
    logs.assert_reads(5).await;
}

#[tokio::test]
async fn a_new_state_keeps_the_output_of_files_that_have_been_rotated_away() {
    let logs = Logs::new("in.jsonl");
    logs.append("", 0..3);
    logs.assert_reads(3).await;
    logs.rotate();
    logs.append("", 3..4);
    let flow = logs.flow(true).checkpoints(logs.folder.path("another.db"));
    flow.run_until(until(|| logs.written().last() == Some(&3))).await.unwrap();
    assert_eq!(logs.written(), [0, 1, 2, 3]);
}
