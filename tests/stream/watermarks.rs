//! What moves a watermark: keys out of order, times far ahead or before 1970, and quiet inputs.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use pipeline::Error;
use pipeline::records::Time;
use pipeline::stream::aggregation::count;
use pipeline::stream::plugin::{About, Assignment, Batch, InputPlugin, Supply, from_iter};
use pipeline::stream::{Firing, Registry, Segments, Summary, Trigger, Window, Workflow};
use tokio::time::sleep;

use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);
const START: i64 = 1_700_000_040_000;

fn minutes() -> Window<i64> {
    Window::fixed("w", |at: &i64| *at, MINUTE)
}

async fn count_in(window: Window<i64>, trigger: Trigger<i64>, keys: Vec<i64>) -> (Vec<(i64, u64)>, Summary) {
    let flow = Workflow::new("counts");
    let out = collect("out", &flow.input("in", from_iter(keys)).window(window, count()).trigger(trigger.discarding()));
    collect("dead", &flow.dead_letters());
    let summary = flow.run().await.unwrap();
    (lowers(&out), summary)
}

#[tokio::test]
async fn a_time_far_ahead_is_kept_and_reported_but_makes_nothing_late() {
    let mut keys = Vec::from_iter((0..1200).map(|second| START + second * 1000));
    keys.splice(130..130, [START * 10; 3]);
    let (fired, summary) = count_in(minutes().allowed_lateness(MINUTE), Trigger::watermark(), keys).await;

    let expected = (0..20).map(|minute| (START + minute * 60_000, 60)).chain([(START * 10, 3)]);
    assert_eq!(fired, Vec::from_iter(expected));
    assert_eq!((summary["in"].ahead, summary["in"].late, summary["in"].rejected), (3, 0, 0));
    assert_has(&summary.warnings[0], &["window `w`", "2508-", "`max-ahead`"]);
    assert_has(summary.to_string(), &["3 ahead of the clock"]);
}

#[tokio::test]
async fn the_bound_on_times_ahead_can_be_changed_and_plain_numbers_have_none() {
    let now = Time::now().millis();
    let numbers = || Window::fixed("w", |at: &i64| *at, 60_000);
    for (window, ahead) in [
        (minutes(), 1),
        (minutes().max_ahead(180 * MINUTE), 0),
        (minutes().max_ahead(Duration::MAX), 0),
        (Window::session("w", |at: &i64| Some(Time::from_millis(*at)), 60_000), 1),
        (numbers(), 0),
        (numbers().max_ahead(MINUTE), 1),
    ] {
        let (_, summary) = count_in(window, Trigger::watermark(), vec![now + 7_200_000, now]).await;
        assert_eq!((summary["in"].ahead, summary["in"].late), (ahead, 1 - ahead));
    }
}

#[tokio::test]
async fn the_summary_names_the_delay_that_covers_keys_out_of_order() {
    let keys = vec![10_000, 200_000, 50_000, 130_000, 400_000, 390_000];
    let windows: [fn() -> Window<i64>; 3] =
        [minutes, || minutes().allowed_lateness(Duration::ZERO), || Window::session("w", |at: &i64| *at, MINUTE)];
    for window in windows {
        let (_, summary) = count_in(window(), Trigger::watermark(), keys.clone()).await;
        assert_has(summary.to_string(), &["window `w`", "a `delay` of 150s would have covered"]);

        let delay = summary["in"].covering_delays["w"];
        let (_, summary) = count_in(window(), Trigger::watermark().delay(delay), keys.clone()).await;
        assert_eq!((summary["in"].late, summary["in"].rejected), (0, 0));
        assert!(!summary.to_string().contains("delay"));
    }
}

#[tokio::test]
async fn only_a_window_of_durations_without_a_min_key_takes_times_before_1970() {
    let sliding = Window::sliding("w", |at: &i64| *at, 2 * MINUTE, MINUTE);
    for (window, expected) in [
        (minutes(), vec![(-120_000, 1), (0, 1)]),
        (sliding, vec![(-180_000, 1), (-120_000, 1), (-60_000, 1), (0, 1)]),
        (minutes().min_key(0), vec![(0, 1)]),
        (Window::fixed("w", |at: &i64| *at, 60_000), vec![(0, 1)]),
    ] {
        assert_eq!(count_in(window, Trigger::watermark(), vec![-60_001, 5]).await.0, expected);
    }
}

async fn run_file(settings: &str, input: &str) -> Result<String, String> {
    let flow = format!(
        r#"windows = [{{ id = "w", task = "in", type = "fixed", window-key = "t", aggregation = "count", {settings} }}]
           triggers = [{{ window-id = "w", on = "watermark", refinement = "discarding", sync = "out" }}]{IN_AND_OUT}"#
    );
    let folder = Folder::new(&flow, input);
    folder.run(&Registry::default()).await.map_err(|error| error.to_string())?;
    Ok(folder.lines("out.jsonl"))
}

#[tokio::test]
async fn a_file_refuses_dates_that_it_would_take_as_milliseconds() {
    let (day, minute) = ("range = '1d'", "range = '1m'");
    assert_has(run_file(day, r#"{"t":45413}"#).await.unwrap_err(), &["line 1", "`time-unit` serial"]);
    assert_has(run_file(minute, r#"{"t":45413.5}"#).await.unwrap_err(), &["`time-unit` serial"]);
    assert_has(run_file(day, r#"{"t":20240501}"#).await.unwrap_err(), &["`time-format`"]);
    for (settings, input, lower) in [
        ("range = '1d', time-unit = 'serial'", r#"{"t":45413}"#, "1714521600000"),
        ("range = '1d', time-unit = 'ms'", r#"{"t":45413}"#, "0"),
        (day, r#"{"t":5} {"t":45413}"#, "0"),
        (minute, r#"{"t":45413}"#, "0"),
        (day, r#"{"t":"1969-12-31T12:00:00Z"}"#, "-86400000"),
    ] {
        assert_has(run_file(settings, input).await.unwrap(), &[&format!(r#""lower":{lower},"#)]);
    }
}

fn tens(keys: &Segments<i64>) -> Log<Firing<(), u64>> {
    let window = keys.task("tens").window(Window::fixed("w", |key: &i64| *key, 10), count());
    collect("out", &window.trigger(Trigger::watermark().discarding()))
}

#[tokio::test(start_paused = true)]
async fn a_quiet_input_holds_windows_back_only_for_its_idle_timeout() {
    for (timeout, millis) in [(None, 3000), (Some(MINUTE), 60_000)] {
        let flow = Workflow::new("idle");
        let ((busy, first), (_quiet, mut second)) = (live(&flow, "busy"), live(&flow, "quiet"));
        if let Some(timeout) = timeout {
            second = second.idle_timeout(timeout);
        }
        let (out, _running) = (tens(&first.merge(&second)), flow.spawn().unwrap());
        [1, 2, 11].into_iter().for_each(|key| busy.try_send(key).unwrap());

        sleep(ms(millis - 200)).await;
        assert_eq!(lowers(&out), []);
        sleep(ms(500)).await;
        assert_eq!(lowers(&out), [(0, 2)]);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_silence_of_all_inputs_each_has_time_to_join_in() {
    let flow = Workflow::new("idle");
    let ((early, first), (later, second)) = (live(&flow, "early"), live(&flow, "later"));
    let (out, running) = (tens(&first.merge(&second)), flow.spawn().unwrap());
    sleep(MINUTE).await;
    [1, 25].into_iter().for_each(|key| early.try_send(key).unwrap());
    sleep(ms(2000)).await;
    [2, 12].into_iter().for_each(|key| later.try_send(key).unwrap());

    sleep(ms(100)).await;
    assert_eq!(lowers(&out), [(0, 2)]);
    sleep(MINUTE).await;
    assert_eq!(lowers(&out), [(0, 2), (10, 1)]);
    assert_eq!(running.close().await.unwrap()["tens"].late, 0);
}

/// An input that has nothing to give, and whose source can be cut off.
struct Polled {
    is_reachable: Arc<AtomicBool>,
    assignment: Option<Assignment>,
}

impl InputPlugin for Polled {
    type Segment = i64;

    fn about(&self) -> About {
        About::new("a polled source").polled()
    }

    fn assign(&mut self, assignment: &Assignment) {
        self.assignment = Some(assignment.clone());
    }

    async fn read(&mut self, _: &mut Batch<i64>) -> Result<Supply, Error> {
        loop {
            if self.is_reachable.load(Relaxed) {
                self.assignment.as_ref().unwrap().note_caught_up();
            }
            sleep(ms(500)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_input_is_not_idle_during_an_outage() {
    let (flow, is_reachable) = (Workflow::new("outage"), Arc::new(AtomicBool::new(true)));
    let (busy, first) = live(&flow, "busy");
    let second = flow.input("polled", Polled { is_reachable: is_reachable.clone(), assignment: None });
    let (out, _running) = (tens(&first.merge(&second)), flow.spawn().unwrap());
    for (is_up, key, fired) in [(true, 1, 0), (true, 11, 1), (false, 12, 1), (false, 21, 1), (true, 22, 2)] {
        is_reachable.store(is_up, Relaxed);
        busy.try_send(key).unwrap();
        sleep(MINUTE).await;
        assert_eq!(out.all().len(), fired, "after the key {key}");
    }
}

#[test]
fn only_an_input_has_an_idle_timeout() {
    let folder = Folder::new(&format!("workflow = [['in', 'out']]{IN_AND_OUT}idle-timeout = '5s'"), "");
    let mistakes = Workflow::load(folder.path("flow.toml"), &Registry::default()).err().unwrap();
    assert_has(mistakes.to_string(), &["task `out`: an idle timeout is for an input"]);
}
