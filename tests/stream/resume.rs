//! Checkpoints, with real processes.

use std::fs;
use std::io::Write;
use std::process::Child;
use std::thread::sleep;

use crate::support::*;

const RUN: &[&str] = &["run", "flow.toml", "--state", "state.db"];

/// Two inputs, a join, ids, sessions and a sliding window, behind a step that takes its time.
const FLOW: &str = r#"
workflow = [["in", "slow"], ["more", "slow"], ["slow", "users"], ["slow", "pairs"], ["pairs", "joined"]]
dead-letter = "dead"
catalog = [
    { name = "in", type = "input", plugin = "file", path = "in.jsonl" },
    { name = "more", type = "input", plugin = "file", path = "more.csv" },
    { name = "slow", type = "function", fn = "dawdle", n-peers = 2 },
    { name = "users", type = "function", group-by-key = "user", uniqueness-key = "id", n-peers = 2 },
    { name = "pairs", type = "function", join = { by = "id" } },
    { name = "sessions", type = "output", plugin = "file", path = "sessions.jsonl" },
    { name = "sums", type = "output", plugin = "file", path = "sums.jsonl" },
    { name = "joined", type = "output", plugin = "file", path = "joined.jsonl" },
    { name = "dead", type = "output", plugin = "discard" },
]
windows = [
    { id = "sessions", task = "users", type = "session", window-key = "t", timeout-gap = 40, aggregation = "conj" },
    { id = "sums", task = "users", type = "sliding", window-key = "t", range = 300, slide = 100, aggregation = ["sum", "id"], allowed-lateness = 50 },
]
triggers = [
    { window-id = "sessions", on = "watermark", refinement = "discarding", sync = "sessions" },
    { window-id = "sums", on = "watermark", refinement = "accumulating", sync = "sums" },
    { window-id = "sums", on = "segment", threshold = 7, refinement = "accumulating", sync = "sums" },
]
"#;

const OUTPUTS: [&str; 3] = ["sessions.jsonl", "sums.jsonl", "joined.jsonl"];

pub fn random(seed: u64) -> impl FnMut(u64) -> u64 {
    let mut state = seed;
    move |below| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) % below
    }
}

fn folder() -> Folder {
    let (folder, mut random) = (Folder::new(FLOW, ""), random(1));
    let rows = Vec::from_iter((0..16_000).map(|index| (random(9000), random(50), index / 2 + random(120))));
    let json = rows.iter().step_by(2).map(|(id, user, t)| format!("{{\"id\":{id},\"user\":{user},\"t\":{t}}}\n"));
    folder.write("in.jsonl", &String::from_iter(json));
    let csv = rows.iter().skip(1).step_by(2).map(|(id, user, t)| format!("{id},{user},{t}\n"));
    folder.write("more.csv", &format!("id,user,t\n{}", String::from_iter(csv)));
    folder
}

fn interrupt(child: Child) -> String {
    assert!(std::process::Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn wait_for(holds: impl Fn() -> bool) {
    assert!((0..6000).any(|_| {
        sleep(ms(10));
        holds()
    }));
}

#[test]
fn a_run_that_is_killed_at_random_moments_writes_what_an_unbroken_one_does() {
    let (unbroken, broken) = (folder(), folder());
    let (summary, (last, kills)) = std::thread::scope(|scope| {
        let summary = scope.spawn(|| unbroken.call(&RUN[..2]).unwrap());
        let mut random = random(2);
        let ended = (0..200).find_map(|kills| {
            let mut child = broken.command(RUN).spawn().unwrap();
            // Longer as it goes on, for a machine that is busy.
            sleep(ms(random(1500 + 100 * kills)));
            child.kill().unwrap();
            let output = child.wait_with_output().unwrap();
            assert!(output.status.code().is_none_or(|code| code == 0), "{output:?}");
            output.status.success().then(|| (String::from_utf8(output.stderr).unwrap(), kills))
        });
        (summary.join().unwrap(), ended.unwrap())
    });
    assert!(kills >= 3, "it was killed {kills} times");
    let totals = |summary: &str| {
        Vec::from_iter(
            summary
                .lines()
                .take(9)
                .map(|line| line.split(", ").filter(|part| !part.ends_with("held")).collect::<String>()),
        )
    };
    assert_eq!(totals(&last), totals(&summary));
    assert_has(broken.call(RUN).unwrap(), &["has completed"]);
    for name in OUTPUTS {
        assert!(
            unbroken.text(name).lines().count() > 1000 && broken.text(name) == unbroken.text(name),
            "{name} differs"
        );
    }
}

const FOLLOWING: &str = r#"
catalog = [
    { name = "in", type = "input", plugin = "file", path = "in.jsonl", follow = true },
    { name = "out", type = "output", plugin = "file", path = "out.jsonl" },
]
windows = [{ id = "w", task = "in", type = "fixed", window-key = "t", range = 10, aggregation = "count" }]
triggers = [{ window-id = "w", on = "watermark", refinement = "discarding", sync = "out" }]
"#;

/// Follows the file until it has fired once.
fn stopped() -> Folder {
    let folder = Folder::new(FOLLOWING, r#"{"t":1} {"t":11}"#);
    let child = folder.command(RUN).spawn().unwrap();
    wait_for(|| !folder.text("out.jsonl").is_empty());
    assert_has(folder.call(RUN).unwrap_err(), &["another run is using it"]);
    assert_has(interrupt(child), &["2 read", "the same command resumes"]);
    folder
}

#[test]
fn an_interrupted_run_fires_nothing_early_and_follows_on() {
    let folder = stopped();
    let append = |text: &str| {
        fs::File::options().append(true).open(folder.path("in.jsonl")).unwrap().write_all(text.as_bytes()).unwrap()
    };
    append("{\"t\":12}\n{\"t\"");
    let child = folder.command(RUN).spawn().unwrap();
    sleep(ms(200));
    append(":20}\n");
    wait_for(|| folder.text("out.jsonl").lines().count() == 2);
    assert_has(interrupt(child), &["4 read"]);
    assert_eq!(
        Vec::from_iter(values(&folder.text("out.jsonl")).iter().map(|firing| firing["value"].to_string())),
        ["1", "2"]
    );
}

#[test]
fn a_state_that_does_not_fit_is_refused_with_the_reason_and_nothing_is_lost() {
    let folder = stopped();
    let (input, output) = (folder.text("in.jsonl"), folder.text("out.jsonl"));
    for (file, changed, reason) in [
        ("flow.toml", FOLLOWING.replace("range = 10", "range = 20"), "window `w` was (fixed 10"),
        ("flow.toml", FOLLOWING.replace("window-key = \"t\"", "window-key = \"u\""), "window-key u"),
        ("flow.toml", FOLLOWING.replace("in.jsonl", "other.jsonl"), "input `in` was"),
        ("in.jsonl", input.replace("11", "12"), "not the file that the saved state was read from"),
        ("out.jsonl", String::new(), "shorter than at the last checkpoint"),
    ] {
        let original = folder.text(file);
        folder.write(file, &changed);
        assert_has(folder.call(RUN).unwrap_err(), &[reason]);
        folder.write(file, &original);
        assert_eq!(folder.text("out.jsonl"), output);
    }
    assert_has(folder.call(&["run", "flow.toml", "--state", "flow.toml"]).unwrap_err(), &["not a store of this kind"]);
    rusqlite::Connection::open(folder.path("state.db")).unwrap().pragma_update(None, "user_version", 99).unwrap();
    assert_has(folder.call(RUN).unwrap_err(), &["format 99"]);
    assert_eq!((folder.text("in.jsonl"), folder.text("out.jsonl")), (input, output));
}
