//! Cron schedules.

use pipeline::jobs::{Cron, Priority};

use crate::support::*;

on_every_store! {
    a_schedule_fires_once_across_all_processes,
    missed_times_fire_as_one_and_a_restart_does_not_skip_them,
    the_last_firing_of_a_schedule_with_a_year_happens,
}

async fn the_last_firing_of_a_schedule_with_a_year_happens(store: &Store) {
    let queue = store.open().await;
    // SQLite serves as the calendar. The schedule's only time is a few seconds from now.
    let calendar = rusqlite::Connection::open_in_memory().unwrap();
    let soon = "SELECT strftime('%S %M %H %d %m * %Y', 'now', '+4 seconds')";
    let once: String = calendar.query_row(soon, [], |row| row.get(0)).unwrap();
    let set = async |name| queue.schedule(name, once.as_str(), queue.job("work", &0)).await;
    set("launch").await.unwrap();
    until(async || queue.counts().await.unwrap().inactive == 1).await;
    assert_eq!(queue.schedules().await.unwrap(), []);

    // A program that sets it at each start still starts, but a new schedule in the past is a mistake.
    set("launch").await.unwrap();
    tests::assert_has(set("late").await.unwrap_err(), &["no next time"]);
    assert_eq!(recount(&queue).await.len(), 1);
}

async fn a_schedule_fires_once_across_all_processes(store: &Store) {
    let mut queues = Vec::new();
    for _ in 0..4 {
        let queue = store.open().await;
        queue.schedule("tick", "* * * * * *", queue.job("work", "tock").priority(Priority::High)).await.unwrap();
        queues.push(queue);
    }
    let queue = &queues[0];
    assert_eq!(queue.schedules().await.unwrap()[0].job_type, "work");
    until(async || queue.counts().await.unwrap().inactive >= 4).await;
    queue.unschedule("tick").await.unwrap();

    let jobs = recount(queue).await;
    let seconds = (jobs[jobs.len() - 1].created_at - jobs[0].created_at) / 1000;
    assert!(jobs.len() as u64 <= seconds + 2, "{jobs:#?}");
    assert!(
        jobs[0].address_id != jobs[1].address_id
            && jobs[0].priority == Priority::High
            && jobs[0].data.get() == "\"tock\""
    );
    pause(1100).await;
    assert_eq!((recount(queue).await.len(), queue.schedules().await.unwrap().len()), (jobs.len(), 0));
}

async fn missed_times_fire_as_one_and_a_restart_does_not_skip_them(store: &Store) {
    let set = async || {
        let queue = store.open().await;
        queue.schedule("tick", "*/3 * * * * *", queue.job("work", &0)).await.unwrap();
        queue
    };
    let first_time = set().await.schedules().await.unwrap()[0].next_at;
    pause(9100).await;
    let queue = set().await;
    until(async || queue.schedules().await.unwrap()[0].next_at > first_time + 6000).await;
    // Three times were missed, and the next may have come since.
    let jobs = recount(&queue).await;
    let late = Vec::from_iter(jobs.iter().filter(|job| job.created_at >= first_time + 6000));
    let times_since = (late[late.len() - 1].created_at - late[0].created_at).div_ceil(3000) as usize;
    assert!(late.len() <= 1 + times_since && late.len() < 3, "{jobs:#?}");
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
