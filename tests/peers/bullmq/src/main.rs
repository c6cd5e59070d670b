//! Our queue on Redis and SQLite beside BullMQ on Redis. It needs Linux, `redis-server`, `node` and `npm`.
//!
//! With the argument `million`, it compares our stores holding a million jobs with empty ones instead.

mod ours;

use std::env;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use serde_json::{Map, Value};

const JOBS: u64 = 50_000;
const CONCURRENCY: usize = 100;
const ROUNDS: usize = 3;

type Figures = Map<String, Value>;

struct Redis(Child, u16);

impl Redis {
    fn start() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = Command::new("redis-server");
        server.args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()]).stdout(Stdio::null());
        let redis = Self(server.spawn().unwrap(), port);
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        redis
    }

    fn url(&self) -> String {
        format!("redis://127.0.0.1:{}?durability=none", self.1)
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn figures(command: &mut Command) -> Figures {
    let output = command.current_dir(env!("CARGO_MANIFEST_DIR")).stderr(Stdio::inherit()).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap()
}

fn phases(phases: &[&str], store: &str, round: usize) -> Figures {
    let phase = |&phase: &&str| {
        let name = format!("{}-{round}", if phase == "drain" { "bulk" } else { phase });
        figures(Command::new(env::current_exe().unwrap()).args([phase, store, &name]))
    };
    phases.iter().flat_map(phase).collect()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Each round has the figures of a base and then of others. It prints medians, and median ratios to the base.
fn print(names: &[&str], rounds: &[Vec<Figures>]) {
    for figure in rounds[0][1].keys() {
        println!("{figure}");
        for (column, name) in names.iter().enumerate().filter(|&(column, _)| rounds[0][column].contains_key(figure)) {
            let of = |round: &Vec<Figures>, column: usize| {
                round[column].get(figure).and_then(Value::as_f64).unwrap_or(f64::NAN)
            };
            let value = median(rounds.iter().map(|round| of(round, column)).collect());
            let ratio = median(rounds.iter().map(|round| of(round, column) / of(round, 0)).collect());
            println!(
                "  {name:<10}{value:>12.2}{}",
                if ratio.is_nan() { String::new() } else { format!("{ratio:>8.2} x") }
            );
        }
    }
}

/// In the checkout, because the system's temporary folder may be in memory.
fn sqlite() -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir_in(env::current_exe().unwrap().parent().unwrap()).unwrap();
    let path = folder.path().join("jobs.db").display().to_string();
    (folder, path)
}

fn beside_bullmq() {
    let mut npm = Command::new("npm");
    assert!(
        npm.args(["install", "--silent", "--no-package-lock"])
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .status()
            .unwrap()
            .success()
    );
    let all = ["single", "bulk", "drain", "latency"];
    let rounds = Vec::from_iter((0..ROUNDS).map(|round| {
        let (redis, (_folder, file)) = (Redis::start(), sqlite());
        let arguments = [redis.1.to_string(), JOBS.to_string(), CONCURRENCY.to_string()];
        let bullmq = figures(Command::new("node").arg("bullmq.mjs").args(arguments));
        vec![bullmq, phases(&all, &redis.url(), round), phases(&all, &file, round)]
    }));
    print(&["BullMQ", "Redis", "SQLite"], &rounds);
}

fn with_a_million(full: &str, empty: impl Fn(&dyn Fn(&str) -> Figures) -> Figures) {
    // Half of them complete and half waiting.
    for filled in 100..120 {
        phases(&["bulk", "drain"][..1 + filled % 2], full, filled);
    }
    let rounds = Vec::from_iter((0..ROUNDS).map(|round| {
        let measure = |store: &str| phases(&["single", "bulk", "drain"], store, round);
        vec![empty(&measure), measure(full)]
    }));
    print(&["empty", "a million"], &rounds);
}

fn main() {
    match &Vec::from_iter(env::args().skip(1))[..] {
        [] => beside_bullmq(),
        [phase, store, name] => println!("{}", ours::phase(phase, store, name)),
        _ => {
            println!("Redis");
            with_a_million(&Redis::start().url(), |measure| measure(&Redis::start().url()));
            println!("SQLite");
            with_a_million(&sqlite().1, |measure| measure(&sqlite().1));
        }
    }
}
