//! The registry of live workers.

use pipeline::jobs::{ManualClock, Queue};

use crate::support::*;

on_every_store! {
    a_worker_is_listed_with_its_slots_and_jobs_until_it_closes,
    a_killed_worker_drops_out_of_the_list,
}

async fn a_worker_is_listed_with_its_slots_and_jobs_until_it_closes(store: &Store) {
    let clock = ManualClock::new();
    let (queue, observer) = (store.open_on(&clock).await, store.open_on(&clock).await);
    let started_at = clock.now();
    save(&queue, 2).await;
    let _busy = queue.process_fn("work", 3, hang).await.unwrap();
    let idle = queue.process_fn("other", 7, hang).await.unwrap();
    until(async || observer.workers().await.unwrap().len() == 2).await;

    // A worker that did not register again would be gone by now.
    clock.advance(ms(25_000)).await;
    let workers = observer.workers().await.unwrap();
    let slots = Vec::from_iter(workers.iter().map(|worker| (worker.job_type.as_str(), worker.slots, worker.held_jobs)));
    assert_eq!(slots, [("other", 7, 0), ("work", 3, 2)]);
    for worker in &workers {
        assert_eq!((worker.process_id, worker.started_at), (std::process::id(), started_at));
        assert!(!worker.host.is_empty() && worker.id < 1 << 53 && worker.seen_at + 5000 >= clock.now(), "{worker:?}");
    }

    idle.close().await.unwrap();
    assert_eq!(observer.workers().await.unwrap(), workers[1..]);
}

async fn a_killed_worker_drops_out_of_the_list(store: &Store) {
    let queue = store.open().await;
    let process = rig(store, "hang");
    until(async || queue.workers().await.unwrap().len() == 2).await;
    assert!(queue.workers().await.unwrap().iter().all(|worker| worker.process_id == process.child.id()));
    drop((process, queue));

    let clock = ManualClock::starting_at(ManualClock::new().now() + 20_001);
    let later = Queue::open(&store.address).clock(&clock).await.unwrap();
    assert!(later.workers().await.unwrap().is_empty());
}
