//! Redis Cluster: finding the node that has the keys, and working on while their hash slot moves.

use pipeline::stream::Workflow;
use pipeline::stream::plugin::{from_redis, to_redis};
use tests::assert_has;

use super::access::{APP_USER, as_app};
use super::*;

/// A move of the slot of the hash tag `{pipeline}`, which the test takes step by step.
struct Migration<'a> {
    nodes: &'a [Redis],
    from: &'a Redis,
    to: &'a Redis,
    slot: String,
}

impl<'a> Migration<'a> {
    fn begin(nodes: &'a [Redis]) -> Self {
        let owner = nodes.iter().position(|node| !node.ask("EXISTS {pipeline}").contains("MOVED")).unwrap();
        let (from, to) = (&nodes[owner], &nodes[(owner + 1) % nodes.len()]);
        let slot = from.ask("CLUSTER KEYSLOT pipeline");
        assert_eq!(to.ask(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", from.ask("CLUSTER MYID"))), "OK");
        assert_eq!(from.ask(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", to.ask("CLUSTER MYID"))), "OK");
        Self { nodes, from, to, slot }
    }

    /// Moves one key, and returns whether there was one.
    fn move_key(&self) -> bool {
        let key = self.from.ask(&format!("CLUSTER GETKEYSINSLOT {} 1", self.slot));
        if !key.is_empty() {
            // The program under test may have deleted the key since it was listed.
            let reply = self.migrate(&key);
            assert!(reply == "OK" || reply == "NOKEY", "{reply}");
        }
        !key.is_empty()
    }

    /// Asks the old node to hand a key over, and returns its reply.
    fn migrate(&self, key: &str) -> String {
        self.from.ask(&format!("MIGRATE 127.0.0.1 {} {key} 0 60000", self.to.port))
    }

    async fn move_all_keys(&self) {
        while self.move_key() {
            pause(50).await;
        }
    }

    fn finish(self) {
        let id = self.to.ask("CLUSTER MYID");
        for node in [self.to, self.from].into_iter().chain(self.nodes) {
            node.ask(&format!("CLUSTER SETSLOT {} NODE {id}", self.slot));
        }
        assert_eq!(self.from.ask("DBSIZE"), "0");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cluster_of_three_is_found_from_any_node_and_followed_when_the_slot_moves() {
    let nodes = Redis::cluster();
    survives(&nodes[0].url(), async || {
        let migration = Migration::begin(&nodes);
        migration.move_all_keys().await;
        migration.finish();
    })
    .await;
    for node in &nodes {
        node.ask(&format!("ACL SETUSER {APP_USER}"));
    }
    for node in &nodes {
        let queue = Queue::open(as_app(node) + "?durability=none").await.unwrap();
        assert_eq!(queue.counts().await.unwrap().complete, 400);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn jobs_run_on_either_node_but_never_on_half_of_their_keys() {
    let nodes = Redis::cluster();
    let queue = Queue::open(nodes[0].url()).patience(ms(0)).await.unwrap();
    save(&queue, 10).await;
    let migration = Migration::begin(&nodes);
    works(&queue).await;
    assert_eq!(migration.migrate("{pipeline}:jobs:index"), "OK");
    assert_has(queue.job("work", &0).save().await.unwrap_err(), &["is moving its hash slot"]);

    migration.move_all_keys().await;
    for node in &nodes {
        works(&Queue::open(node.url()).await.unwrap()).await;
    }
    save(&queue, 1).await;
    migration.finish();
    save(&queue, 1).await;
    assert_eq!(recount(&queue).await.len(), 16);
}

#[tokio::test]
#[ignore = "needs redis-server 7"]
async fn streams_and_checkpoints_go_on_while_their_slot_moves() {
    let nodes = Redis::cluster();
    let ask = |command: &str| nodes[0].ask(&format!("-c {command}"));
    let copies = async |number: u32| {
        ask(&format!("XADD {{pipeline}}in:0 * data {number}"));
        until(async || ask("XLEN {pipeline}out:0") == number.to_string()).await;
    };
    let url = nodes[0].url();
    let flow = Workflow::partitioned("copy", move |flow| {
        flow.input("in", from_redis::<u32>(&url, "{pipeline}in")).output("out", to_redis(&url, "{pipeline}out"));
    });
    let steps = within_time(async {
        copies(1).await;
        let migration = Migration::begin(&nodes);
        migration.move_all_keys().await;
        copies(2).await;
        copies(3).await;
        migration.finish();
        copies(4).await;
    });
    let summary = flow.checkpoints(nodes[0].url()).run_until(steps).await.unwrap();
    assert_eq!((summary["in"].read, ask("XLEN {pipeline}out:0")), (4, "4".into()));
}
