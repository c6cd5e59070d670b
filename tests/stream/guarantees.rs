//! One test for each row of the manual's table of guarantees. That whatever validates runs is in `check.rs`.

use pipeline::Error;
use pipeline::stream::aggregation::{conj, count};
use pipeline::stream::plugin::{About, Batch, InputPlugin, OutputPlugin, Supply, discard, from_iter};
use pipeline::stream::{Firing, Point, Segment, Trigger, Window, WindowKey, Workflow};
use tokio::time::sleep;

use crate::support::*;

fn tens() -> Window<i64> {
    Window::fixed("w", |key: &i64| *key, 10)
}

async fn fired<T: Segment>(segments: Vec<T>, window: Window<T>, trigger: Trigger<T>) -> Log<Firing<(), u64>> {
    let flow = Workflow::new("guarantee");
    let out = collect("out", &flow.input("in", from_iter(segments)).window(window, count()).trigger(trigger));
    flow.run().await.unwrap();
    out
}

#[tokio::test]
async fn only_extents_that_meet_the_condition_fire_or_are_discarded() {
    let closes_own = Trigger::<i64>::punctuation(|at| *at.segment == 15 && at.lower == 10.point().ok()).discarding();
    assert_eq!(
        lowers(&fired(vec![1, 21, 15, 2, 22, 16], tens(), closes_own).await),
        [(10, 1), (0, 2), (10, 1), (20, 2)]
    );
}

struct Slow<T>(Log<T>);

impl<T: Segment> OutputPlugin<T> for Slow<T> {
    fn about(&self) -> About {
        About::new("a slow log")
    }

    async fn write(&mut self, segments: &[T]) -> Result<(), Error> {
        sleep(ms(1000)).await;
        self.0.write(segments).await
    }
}

#[tokio::test(start_paused = true)]
async fn all_triggers_deliver_alike_and_the_run_ends_only_after_that() {
    let flow = Workflow::new("alike");
    let window = flow.input("in", from_iter([1i64, 2])).window(tens(), count());
    let triggers = [
        Trigger::watermark(),
        Trigger::percentile_watermark(0.9),
        Trigger::segment(2),
        Trigger::timer(ms(60_000)),
        Trigger::punctuation(|_| false),
    ];
    let log = Log::default();
    triggers
        .into_iter()
        .map(|trigger| window.trigger(trigger))
        .reduce(|all, more| all.merge(&more))
        .unwrap()
        .output("out", Slow(log.clone()));
    flow.run().await.unwrap();
    assert_eq!(lowers(&log), [(0, 2); 5]);
}

#[tokio::test]
async fn a_key_is_within_its_bounds_for_any_origin_and_slide() {
    async fn check<K: Segment + WindowKey + Copy>(key: K, window: Window<K>, extents: std::ops::RangeInclusive<usize>) {
        let (point, firings): (Point, _) =
            (key.point().unwrap(), fired(vec![key], window, Trigger::watermark()).await.all());
        assert!(extents.contains(&firings.len()), "{point}: {firings:?}");
        assert!(
            firings.iter().all(|firing| firing.lower <= Some(point) && Some(point) < firing.upper),
            "{point}: {firings:?}"
        );
    }
    for key in [i64::MIN, -8, -1, 0, (1 << 53) + 1, i64::MAX] {
        check(key, Window::sliding("w", |key: &i64| *key, 7, 3).min_key(i64::MIN), 2..=3).await;
    }
    for key in [-0.7, -1e-30, 0.3, 0.1 + 0.2, 0.299_999_999_999_999_93, 1e15] {
        check(key, Window::fixed("w", |key: &f64| *key, 0.1).min_key(-0.7), 1..=1).await;
    }
    let exact =
        fired(vec![(1i64 << 53) + 1], Window::fixed("w", |key: &i64| *key, 1), Trigger::watermark()).await.all();
    assert_has(serde_json::to_string(&exact).unwrap(), &[r#""lower":9007199254740993,"upper":9007199254740994"#]);
    let tenths = fired(vec![0.3], Window::fixed("w", |key: &f64| *key, 0.1), Trigger::watermark()).await.all();
    assert_has(serde_json::to_string(&tenths).unwrap(), &[r#""lower":0.3,"upper":0.4"#]);
}

#[tokio::test(start_paused = true)]
async fn any_group_advances_the_watermark_and_only_an_unfinished_input_holds_it_back() {
    let flow = Workflow::new("watermark");
    let ((fast, first), (slow, second)) = (live::<i64>(&flow, "fast"), live::<i64>(&flow, "slow"));
    let task =
        first.merge(&second).merge(&flow.input("finished", from_iter([]))).task("task").group_by(|key| *key).peers(8);
    let out = collect("out", &task.window(tens(), count()).trigger(Trigger::watermark().discarding()));
    tokio::spawn(flow.run());
    let after = async |sender: &tokio::sync::mpsc::Sender<i64>, keys: &[i64]| {
        keys.iter().for_each(|&key| sender.try_send(key).unwrap());
        sleep(ms(10)).await;
        Vec::from_iter(out.all().iter().map(|firing| firing.group))
    };
    assert_eq!(after(&fast, &[1, 12, 35]).await, [0; 0]);
    assert_eq!(after(&slow, &[11]).await, [1]);
    drop(slow);
    assert_eq!(after(&fast, &[]).await, [1, 12, 11]);
}

#[tokio::test(start_paused = true)]
async fn timers_fire_while_idle_and_under_steady_input() {
    let flow = Workflow::new("timers");
    let (sender, input) = live::<i64>(&flow, "in");
    let out = collect("out", &input.window(Window::global("w"), count()).trigger(Trigger::timer(ms(1000))));
    tokio::spawn(flow.run());
    for key in 0..300 {
        sender.send(key).await.unwrap();
        sleep(ms(7)).await;
    }
    sleep(ms(2000)).await;
    assert_eq!(lowers(&out), [(0, 143), (0, 286), (0, 300), (0, 300)]);
}

#[tokio::test]
async fn unfired_state_is_never_deleted_and_late_data_fires_or_is_rejected() {
    let flow = Workflow::new("late");
    let window = flow.input("in", from_iter([1i64, 12, 2, 15, 3, 29])).window(tens().allowed_lateness(5), count());
    let (eager, lazy) = (
        collect("eager", &window.trigger(Trigger::watermark())),
        collect("lazy", &window.trigger(Trigger::segment(100))),
    );
    let dead = collect("dead", &flow.dead_letters());
    assert_eq!(flow.run().await.unwrap()["in"].late, 1);
    assert_eq!(
        Vec::from_iter(eager.all().iter().map(|firing| (firing.value, firing.late))),
        [(1, false), (2, true), (2, false), (1, false)]
    );
    assert_eq!(lowers(&lazy), [(0, 2), (10, 2), (20, 1)]);
    assert_has(dead.all()[0].to_string(), &["segment 5", "allowed lateness"]);
}

#[tokio::test]
async fn session_membership_does_not_depend_on_arrival_order() {
    for step in 1..7 {
        let flow = Workflow::new("sessions");
        let keys = (0..7).map(move |index| [0, 5, 10, 15, 21, 26, 40i64][index * step % 7]);
        let sessions = flow.input("in", from_iter(keys)).window(Window::session("w", |key: &i64| *key, 5), conj());
        let out = collect("out", &sessions.trigger(Trigger::watermark().delay(100)));
        flow.run().await.unwrap();
        assert_eq!(
            Vec::from_iter(lowers(&out).into_iter().map(|(lower, keys)| (lower, keys.len()))),
            [(0, 4), (21, 2), (40, 1)]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_with_no_extents_holds_no_memory() {
    let flow = Workflow::new("groups");
    let ((sender, input), monitor) = (live::<i64>(&flow, "in"), flow.monitor());
    input
        .group_by(|key| *key)
        .window(tens(), count())
        .trigger(Trigger::watermark().discarding())
        .output("out", discard());
    tokio::spawn(flow.run());
    (0..10_003).for_each(|key| sender.try_send(key).unwrap());
    sleep(ms(10)).await;
    assert_eq!((monitor.summary()["in"].groups, monitor.summary()["out"].written), (3, 10_000));
}

/// Notes how much had been written when its one batch was acknowledged.
struct Acknowledged(Log<u8>, Log<usize>);

impl InputPlugin for Acknowledged {
    type Segment = u8;

    fn about(&self) -> About {
        About::new("one batch")
    }

    async fn read(&mut self, batch: &mut Batch<u8>) -> Result<Supply, Error> {
        let (written, at_ack) = (self.0.clone(), self.1.clone());
        batch.push(1);
        batch.on_acknowledged(move || at_ack.push(written.all().len()));
        Ok(Supply::Drained)
    }
}

#[tokio::test(start_paused = true)]
async fn input_is_acknowledged_only_after_what_came_of_it_is_written() {
    let (flow, written, at_ack) = (Workflow::new("acks"), Log::default(), Log::default());
    let three = flow.input("in", Acknowledged(written.clone(), at_ack.clone())).flat_map("three", |one| [one; 3]);
    three.output("slow", Slow(written.clone())).batch_size(1);
    three.output("fast", written);
    flow.run().await.unwrap();
    assert_eq!(at_ack.all(), [6]);
}
