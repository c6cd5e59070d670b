//! Live members keep their partitions when Redis stalls or its clock jumps, and dead ones still lose theirs.

use std::time::Duration;

use pipeline::stream::Workflow;
use pipeline::stream::plugin::{discard, from_redis};

use crate::processes::Site;
use crate::support::*;

const LEASE: &str = "3s";
const OVER_A_LEASE: u64 = 3500;

fn meta(site: &Site, field: &str) -> String {
    site.servers.0[0].ask(&format!("HGET {{pipeline}}:streams:flow:meta {field}"))
}

/// A partition gets a new token whenever it starts again, on any process.
fn tokens(site: &Site) -> String {
    site.servers.0[0].ask("HGETALL {pipeline}:streams:flow:tokens")
}

/// Waits until the processes have written the right totals, and checks that none of them has lost its lease.
async fn assert_unharmed(site: &Site) {
    let all = sales(0..500);
    site.servers.sell("sales", 6, &[&all[..], &last_sales()].concat());
    site.servers.assert_totals("totals:0", &expected(&all)).await;
    assert_eq!(meta(site, "lost"), "");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_stalled_redis_takes_no_partition() {
    let site = Site::new("kill");
    let [first, second] = [(); 2].map(|()| site.join(LEASE));
    site.settles(&[&first, &second]).await;
    let before = tokens(&site);
    site.servers.0[0].signal("STOP");
    pause(OVER_A_LEASE).await;
    site.servers.0[0].signal("CONT");
    assert_unharmed(&site).await;
    assert_eq!(tokens(&site), before);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_process_that_is_first_to_reach_redis_after_an_outage_takes_no_lease() {
    let site = Site::new("kill");
    let member = site.join(LEASE);
    site.settles(&[&member]).await;
    // The member is suspended only so that the newcomer is sure to be first.
    member.signal("STOP");
    site.servers.0[0].kill();
    pause(OVER_A_LEASE).await;
    site.servers.0[0].revive();
    let seen = meta(&site, "seen");
    let newcomer = site.join(LEASE);
    until(|| meta(&site, "seen") != seen).await;
    member.signal("CONT");
    site.settles(&[&member, &newcomer]).await;
    assert_unharmed(&site).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_clock_that_jumps_takes_no_partition_and_spares_no_dead_member() {
    // Moving all stored times is what a jump of the clock the other way amounts to.
    const JUMP: &str = "
        local function move(key, field) redis.call('HINCRBY', key, field, ARGV[1]) end
        move(KEYS[1], 'seen')
        for _, member in ipairs(redis.call('HKEYS', KEYS[2])) do move(KEYS[2], member) end";
    let site = Site::new("recover");
    let keys = ["{pipeline}:streams:flow:meta", "{pipeline}:streams:flow:members"];
    let jump = |hours: i64| site.servers.ask::<()>(redis::pipe().cmd("EVAL").arg((JUMP, 2, &keys, hours * -3_600_000)));
    let [first, second] = [(); 2].map(|()| site.join(LEASE));
    site.settles(&[&first, &second]).await;
    let before = tokens(&site);
    jump(1);
    assert_unharmed(&site).await;
    assert_eq!(tokens(&site), before);

    drop(second);
    jump(-1);
    site.settles(&[&first]).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn dead_members_neither_refuse_nor_fail_the_next_process() {
    let site = Site::new("kill");
    let dead = site.join("1s");
    site.settles(&[&dead]).await;
    drop(dead);
    pause(1000).await;
    let next = site.start("other", &["--state", &site.servers.url(), "--lease", LEASE]);
    site.settles(&[&next]).await;
    site.servers.sell("sales", 6, &[&sales(0..40)[..], &last_sales()].concat());
    site.servers.assert_totals("other:0", &expected(&sales(0..40))).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_member_reads_nothing_while_its_lease_is_in_doubt_and_tells_of_trouble() {
    let (home, source) = (Servers::one(), Servers::one());
    let url = source.url();
    let flow = Workflow::partitioned("doubt", move |flow| {
        flow.input("in", from_redis::<u8>(&url, "in")).output("out", discard());
    });
    let running = Running::start(flow.checkpoints(home.url()).lease(Duration::from_millis(300)));
    let has_warned = |text| running.monitor.summary().warnings.iter().any(|warning| warning.contains(text));
    until(|| running.monitor.summary().checkpoint.is_some()).await;
    home.0[0].kill();
    until(|| has_warned("it is tried again")).await;
    // A read that has begun waits for up to a second.
    pause(3000).await;
    source.add("in:0", [1]);
    pause(500).await;
    assert_eq!(running.read(), 0);
    home.0[0].revive();
    until(|| running.read() == 1 && has_warned("answers again")).await;
    assert!(!has_warned("lease"));

    home.0[0].ask("DEL {pipeline}:streams:doubt:members {pipeline}:streams:doubt:owners");
    until(|| has_warned("this process's lease has ended")).await;
}
