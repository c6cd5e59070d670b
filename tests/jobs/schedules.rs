//! Cron schedules.

use pipeline::jobs::{Cron, ManualClock, Priority};

use crate::support::*;

on_every_store! {
    a_schedule_fires_once_across_all_processes,
    missed_times_fire_as_one_and_a_restart_does_not_skip_them,
    the_last_firing_of_a_schedule_with_a_year_happens,
}

/// Midnight UTC on 1 January 2030, in milliseconds since the epoch.
const NEW_YEAR_2030: u64 = 1_893_456_000_000;

async fn the_last_firing_of_a_schedule_with_a_year_happens(store: &Store) {
    let clock = ManualClock::starting_at(NEW_YEAR_2030);
    let queue = store.open_on(&clock).await;
    let set = async |name| queue.schedule(name, "4 0 0 1 1 * 2030", queue.job("work", &0)).await;
    set("launch").await.unwrap();
    clock.advance(ms(3999)).await;
    assert_eq!(queue.counts().await.unwrap().inactive, 0);
    clock.advance(ms(1)).await;
    assert_eq!(queue.counts().await.unwrap().inactive, 1);
    assert_eq!(queue.schedules().await.unwrap(), []);

    // A program that sets it at each start still starts, but a new schedule in the past is a mistake.
    set("launch").await.unwrap();
    tests::assert_has(set("late").await.unwrap_err(), &["no next time"]);
    assert_eq!(recount(&queue).await.len(), 1);
}

async fn a_schedule_fires_once_across_all_processes(store: &Store) {
    let clock = ManualClock::starting_at(NEW_YEAR_2030);
    let mut queues = Vec::new();
    for _ in 0..4 {
        let queue = store.open_on(&clock).await;
        queue.schedule("tick", "* * * * * *", queue.job("work", "tock").priority(Priority::High)).await.unwrap();
        queues.push(queue);
    }
    let queue = &queues[0];
    assert_eq!(queue.schedules().await.unwrap()[0].job_type, "work");
    clock.advance(ms(4000)).await;
    queue.unschedule("tick").await.unwrap();

    let jobs = recount(queue).await;
    let times: Vec<u64> = jobs.iter().map(|job| job.created_at - NEW_YEAR_2030).collect();
    assert_eq!(times, [1000, 2000, 3000, 4000]);
    assert!(
        jobs[0].address_id != jobs[1].address_id
            && jobs[0].priority == Priority::High
            && jobs[0].data.get() == "\"tock\""
    );
    clock.advance(ms(1100)).await;
    assert_eq!((recount(queue).await.len(), queue.schedules().await.unwrap().len()), (jobs.len(), 0));
}

async fn missed_times_fire_as_one_and_a_restart_does_not_skip_them(store: &Store) {
    let clock = ManualClock::starting_at(NEW_YEAR_2030);
    let set = async || {
        let queue = store.open_on(&clock).await;
        queue.schedule("tick", "*/3 * * * * *", queue.job("work", &0)).await.unwrap();
        queue
    };
    assert_eq!(set().await.schedules().await.unwrap()[0].next_at, NEW_YEAR_2030 + 3000);
    // No queue is open while three times pass.
    clock.caught_up().await;
    clock.jump(ms(9100));
    let queue = set().await;
    clock.caught_up().await;
    assert_eq!(queue.schedules().await.unwrap()[0].next_at, NEW_YEAR_2030 + 12_000);
    let times: Vec<u64> = recount(&queue).await.iter().map(|job| job.created_at - NEW_YEAR_2030).collect();
    assert_eq!(times, [9100]);
}

#[test]
fn an_expression_is_read_in_its_time_zone() {
    // Midnight UTC before the clocks went forward in Paris, on 29 March 2026.
    let (saturday, hour) = (1_774_656_000_000, 3_600_000);
    let (utc, paris) = (Cron::new("0 9 * * *"), Cron::new("0 9 * * *").in_zone("Europe/Paris"));
    assert_eq!(utc.next_after(saturday), Ok(saturday + 9 * hour));
    assert_eq!(paris.next_after(saturday), Ok(saturday + 8 * hour));
    assert_eq!(paris.next_after(saturday + 8 * hour), Ok(saturday + 31 * hour));
    for wrong in [Cron::new("often"), Cron::new("0 0 30 2 *"), utc.in_zone("Nowhere/Land")] {
        assert!(wrong.next_after(saturday).is_err(), "{wrong:?}");
    }
}
