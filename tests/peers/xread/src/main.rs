//! Reading a Redis stream beside a bare `XREAD` loop, and four processes beside one. It needs redis-server.

use std::hint::black_box;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use pipeline::prelude::*;
use pipeline::records::Value;
use pipeline::stream::Workflow;
use pipeline::stream::plugin::{discard, from_redis, to_redis};
use redis::Connection;
use serde_json::json;

const RECORDS: u64 = 1_000_000;
const PARTITIONS: u32 = 8;

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn fill(redis: &mut Connection, key: &str, records: u64) {
    for start in (0..records).step_by(10_000) {
        let mut adds = redis::pipe();
        for n in start..start + 10_000 {
            let record = json!({"time": n, "user": format!("user-{}", n % 10_000), "path": "/api/orders", "status": 200, "amount": n % 500});
            adds.cmd("XADD").arg((key, "*", "data", record.to_string())).ignore();
        }
        adds.exec(redis).unwrap();
    }
}

/// Each record is parsed into the same type as ours.
fn bare(redis: &mut Connection) -> f64 {
    type Reply = Option<Vec<(String, Vec<(String, Vec<Vec<u8>>)>)>>;
    let (start, mut last) = (Instant::now(), "0".to_owned());
    while let Some(mut streams) =
        redis::cmd("XREAD").arg(("COUNT", 1000, "STREAMS", "plain:0", &last)).query::<Reply>(redis).unwrap()
    {
        for (id, fields) in streams.remove(0).1 {
            black_box(serde_json::from_slice::<Value>(&fields[1]).unwrap());
            last = id;
        }
    }
    RECORDS as f64 / start.elapsed().as_secs_f64()
}

#[tokio::main]
async fn ours(url: String, round: usize) -> f64 {
    let (start, state) = (Instant::now(), url.clone());
    let build =
        move |flow: &Workflow| drop(flow.input("in", from_redis::<Value>(&url, "plain")).output("out", discard()));
    let flow = Workflow::partitioned(format!("plain {round}"), build).checkpoints(state);
    let monitor = flow.monitor();
    let all_read = async {
        while monitor.summary().tasks.get(1).is_none_or(|(_, counts)| counts.written < RECORDS) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    flow.run_until(all_read).await.unwrap();
    RECORDS as f64 / start.elapsed().as_secs_f64()
}

#[step]
async fn wait(#[input] record: &Value) -> Value {
    tokio::time::sleep(Duration::from_millis(1)).await;
    record.clone()
}

#[tokio::main]
async fn take_part(url: String, name: String) {
    let (state, output) = (url.clone(), name.clone());
    let build = move |flow: &Workflow| {
        flow.input("in", from_redis::<Value>(&url, "slow").partitions(PARTITIONS))
            .step(wait)
            .output("out", to_redis(&url, &output));
    };
    Workflow::partitioned(name, build)
        .checkpoints(state)
        .lease(Duration::from_secs(5))
        .run_until(tokio::signal::ctrl_c())
        .await
        .unwrap();
}

fn start(url: &str, name: &str) -> Process {
    Process(Command::new(std::env::current_exe().unwrap()).args([url, name]).spawn().unwrap())
}

/// What reaches the output in ten seconds, once the partitions are shared out.
fn rate_of(processes: usize, url: &str, redis: &mut Connection) -> f64 {
    let name = format!("by-{processes}");

    let _running = Vec::from_iter((0..processes).map(|_| start(url, &name)));
    let [before, after] = [3, 10].map(|seconds| {
        sleep(Duration::from_secs(seconds));
        redis::cmd("XLEN").arg(format!("{name}:0")).query::<f64>(redis).unwrap()
    });
    (after - before) / 10.0
}

/// The seconds from a signal to one of two processes until the other has all partitions.
fn hand_over(signal: &str, url: &str, redis: &mut Connection) -> f64 {
    let [leaving, staying] = [(); 2].map(|()| start(url, signal));
    sleep(Duration::from_secs(3));
    let (begin, mark) = (Instant::now(), format!(":{}/", staying.0.id()));
    Command::new("sh").arg("-c").arg(format!("kill -{signal} {}", leaving.0.id())).status().unwrap();
    let owners = redis::cmd("HVALS").arg(format!("{{pipeline}}:streams:{signal}:owners")).take();
    while owners.query::<Vec<String>>(redis).unwrap().iter().filter(|owner| owner.contains(&mark)).count()
        < PARTITIONS as usize
    {
        sleep(Duration::from_millis(5));
    }
    begin.elapsed().as_secs_f64()
}

fn main() {
    if let [_, url, name] = &Vec::from_iter(std::env::args())[..] {
        return take_part(url.clone(), name.clone());
    }
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let arguments = ["--bind", "127.0.0.1", "--port", &port, "--save", ""];
    let _server = Process(Command::new("redis-server").args(arguments).stdout(Stdio::null()).spawn().unwrap());
    sleep(Duration::from_millis(500));
    let mut redis = redis::Client::open(format!("redis://127.0.0.1:{port}")).unwrap().get_connection().unwrap();
    let url = format!("redis://127.0.0.1:{port}?durability=none");

    fill(&mut redis, "plain:0", RECORDS);
    let mut rounds = Vec::from_iter((0..5).map(|round| (bare(&mut redis), ours(url.clone(), round))));
    rounds.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
    let (bare, ours) = rounds[2];
    println!("a bare XREAD loop {bare:.0}/s, a workflow {ours:.0}/s: {:.2} x", ours / bare);

    (0..PARTITIONS).for_each(|partition| fill(&mut redis, &format!("slow:{partition}"), 20_000));
    let [one, four] = [1, 4].map(|processes| rate_of(processes, &url, &mut redis));
    println!("with a step that waits 1 ms, one process {one:.0}/s, four {four:.0}/s: {:.2} x", four / one);
    let [killed, stopped] = ["KILL", "INT"].map(|signal| hand_over(signal, &url, &mut redis));
    println!("with a lease of 5 s, partitions move {killed:.2} s after a kill, and {stopped:.2} s after Ctrl-C");
}
