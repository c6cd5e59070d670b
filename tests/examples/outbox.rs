use std::collections::BTreeSet;
use std::process::{Command, Stdio};

use pipeline::jobs::{Listing, State};
use tests::stores::{Log, Process, Store, pause, until, within_time};

/// Returns the orders that the programs have named in lines with this start.
fn orders_in(outputs: &[Log], start: &str) -> BTreeSet<u64> {
    outputs.iter().flat_map(Log::lines).filter_map(|line| line.strip_prefix(start)?.parse().ok()).collect()
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn no_committed_job_is_lost_and_no_other_runs_whatever_is_killed() {
    let program = crate::example("outbox").get_program().to_owned();
    let store = Store::postgres();
    let postgres = store.postgres.as_ref().unwrap();
    let mut outputs = Vec::new();
    let mut start = |arguments: &[&str]| {
        let mut command = Command::new(&program);
        let process = Process::start(command.args(arguments).env("DATABASE_URL", &store.address).stderr(Stdio::null()));
        outputs.push(process.lines.clone());
        process
    };
    let roles: [&[&str]; 4] = [&["order", "1000000"], &["order", "1000000"], &["work"], &["work"]];
    let mut processes = roles.map(&mut start);

    within_time(async {
        processes[0].lines.reaches(8).await;
        let mut seed = 17_u64;
        for round in 1..=40 {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            pause(50 + (seed >> 33) % 250).await;
            if round % 8 == 4 {
                postgres.kill();
                pause((seed >> 40) % 200).await;
                postgres.revive();
            } else {
                let victim = (seed >> 60) as usize % roles.len();
                processes[victim] = start(roles[victim]);
            }
        }
        drop(processes);

        let (queue, _worker) = (store.open().await, start(&["work"]));
        until(async || {
            // A job fails if it loses its lease three times, which so many kills can bring about.
            for job in queue.list(Listing::all().in_state(State::Failed)).await.unwrap() {
                assert!(job.lost_leases >= 3, "{job:?}");
                queue.retry(job.id).await.unwrap();
            }
            let counts = queue.counts().await.unwrap();
            counts.unfinished() + counts.failed == 0
        })
        .await;
        let orders = postgres.sql("SELECT count(*) FROM orders");
        assert_eq!(queue.counts().await.unwrap().complete.to_string(), orders, "each order has one job");
    })
    .await;

    let ids = |query| BTreeSet::from_iter(postgres.sql(query).lines().map(|id| id.parse::<u64>().unwrap()));
    let orders = ids("SELECT id FROM orders");
    assert_eq!(ids("SELECT order_id FROM receipts"), orders);
    let (placed, declined) = (orders_in(&outputs, "Placed order "), orders_in(&outputs, "Declined order "));
    assert!(!placed.is_empty() && placed.is_subset(&orders));
    assert!(!declined.is_empty() && orders_in(&outputs, "Sent the receipt for order ").is_subset(&orders));
}
