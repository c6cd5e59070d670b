//! Real processes that join, die and stall.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

const FLOW: &str = r#"
workflow = [["sales", "users"]]
catalog = [
    { name = "sales", type = "input", plugin = "redis", url = "${URL}", stream = "sales", partitions = 6 },
    { name = "users", type = "function", fn = "dawdle", group-by-key = "user", flux-policy = "FLUX" },
    { name = "totals", type = "output", plugin = "redis", url = "${URL}", stream = "${TOTALS}" },
]
windows = [{ id = "spend", task = "users", type = "fixed", window-key = "at", range = 1000, aggregation = ["sum", "cents"] }]
triggers = [{ window-id = "spend", on = "watermark", refinement = "discarding", sync = "totals" }]
"#;

pub struct Site {
    pub servers: Servers,
    folder: TempDir,
}

impl Site {
    pub fn new(flux: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("flow.toml"), FLOW.replace("FLUX", flux)).unwrap();
        Self { servers: Servers::one(), folder }
    }

    pub fn start(&self, totals: &str, options: &[&str]) -> Process {
        let mut command = Command::new(env!("CARGO_BIN_EXE_own-cli"));
        command.args(["run", "flow.toml"]).args(options).current_dir(&self.folder);
        Process::start(command.env("URL", self.servers.url()).env("TOTALS", totals).stderr(std::process::Stdio::null()))
    }

    pub fn join(&self, lease: &str) -> Process {
        self.start("totals", &["--state", &self.servers.url(), "--lease", lease])
    }

    /// Waits until these have all partitions, in equal shares as far as can be.
    pub async fn settles(&self, processes: &[&Process]) {
        until(|| {
            let (owners,): (HashMap<u32, String>,) =
                self.servers.ask(redis::pipe().hgetall("{pipeline}:streams:flow:owners"));
            let share = |process: &&Process| {
                owners.values().filter(|owner| owner.contains(&format!(":{}/", process.child.id()))).count()
            };
            let shares = Vec::from_iter(processes.iter().map(share));
            shares.iter().sum::<usize>() == 6
                && shares.iter().all(|&share| share >= 6 / shares.len() && share <= 6_usize.div_ceil(shares.len()))
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn firings_equal_a_single_processs_through_a_kill_a_pause_a_join_and_a_restart() {
    let (site, all) = (Site::new("recover"), sales(0..25_000));
    let mut parts = all.chunks(5000);
    let mut sell = async || {
        site.servers.sell("sales", 6, parts.next().unwrap());
        pause(400).await;
    };
    let [killed, paused, third] = [(); 3].map(|()| site.join("2s"));
    site.settles(&[&killed, &paused, &third]).await;
    sell().await;
    drop(killed);
    site.settles(&[&paused, &third]).await;
    sell().await;
    paused.signal("STOP");
    site.settles(&[&third]).await;
    sell().await;
    paused.signal("CONT");
    let fourth = site.join("2s");
    site.settles(&[&paused, &third, &fourth]).await;
    sell().await;
    site.servers.0[0].kill();
    pause(500).await;
    site.servers.0[0].revive();
    sell().await;
    site.servers.sell("sales", 6, &last_sales());

    let _alone = site.start("alone", &[]);
    site.servers.assert_totals("alone:0", &expected(&all)).await;
    site.servers.assert_totals("totals:0", &expected(&all)).await;
    for mut process in [paused, third, fourth] {
        process.signal("TERM");
        assert!(process.child.wait().unwrap().success());
    }
    assert_eq!(site.servers.totals("totals:0"), site.servers.totals("alone:0"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_clean_stop_hands_over_without_waiting_for_the_lease() {
    let site = Site::new("kill");
    let [leaving, staying] = [(); 2].map(|()| site.join("1h"));
    site.settles(&[&leaving, &staying]).await;
    leaving.signal("INT");
    site.settles(&[&staying]).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn with_the_flux_policy_kill_a_lost_process_fails_the_others() {
    let site = Site::new("kill");
    let [lost, other] = [(); 2].map(|()| site.join("2s"));
    site.settles(&[&lost, &other]).await;
    drop(lost);
    let other = std::cell::RefCell::new(other);
    until(|| other.borrow_mut().child.try_wait().unwrap().is_some_and(|status| status.code() == Some(1))).await;
}
