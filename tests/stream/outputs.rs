//! Outputs keep what cannot be written again, and their ids.

use pipeline::Error;
use pipeline::stream::aggregation::count;
use pipeline::stream::plugin::{About, Batch, InputPlugin, Supply, from_iter, to_file};
use pipeline::stream::{Registry, Trigger, Window, Workflow};

use crate::joins::run_until_read;
use crate::support::*;

/// An input whose one segment is gone once it has been read, like a job.
struct Consumed(u32);

impl InputPlugin for Consumed {
    type Segment = u32;

    fn about(&self) -> About {
        About::new("consumed").resumable().consumed()
    }

    async fn read(&mut self, batch: &mut Batch<u32>) -> Result<Supply, Error> {
        batch.push(self.0);
        Ok(Supply::Drained)
    }
}

#[tokio::test]
async fn only_an_output_whose_inputs_can_all_be_read_again_is_replaced() {
    let folder = Folder::new("", "");
    for number in [1u32, 2] {
        let flow = Workflow::new("outputs");
        let (sender, channel) = live(&flow, "channel");
        sender.send(number).await.unwrap();
        drop(sender);
        let stored = flow.input("stored", from_iter([number * 10]));
        stored.output("replaced", to_file(folder.path("replaced.jsonl")));
        channel.task("between").output("kept", to_file(folder.path("kept.jsonl")));
        stored.filter("nothing", |_| false).merge(&channel).output("both", to_file(folder.path("both.jsonl")));
        channel.join("alone", |_| None::<u8>, |first, _| first).output("pairs", Log::default());
        flow.dead_letters().map("segment", |dead| dead.segment).output("dead", to_file(folder.path("dead.jsonl")));
        flow.run().await.unwrap();
    }
    let files = ["replaced", "kept", "both", "dead"].map(|name| folder.lines(&format!("{name}.jsonl")));
    assert_eq!(files, ["20", "1 2", "1 2", "1 2"]);
}

#[tokio::test]
async fn the_output_of_a_consumed_input_is_kept_without_a_state_and_with_a_new_one() {
    let folder = Folder::new("", "");
    for (number, state) in [(1, None), (2, None), (3, Some("a.db")), (4, Some("b.db"))] {
        let mut flow = Workflow::new("outputs");
        if let Some(state) = state {
            flow = flow.checkpoints(folder.path(state));
        }
        flow.input("in", Consumed(number)).output("out", to_file(folder.path("out.jsonl")));
        flow.run().await.unwrap();
    }
    assert_eq!(folder.lines("out.jsonl"), "1 2 3 4");
}

#[tokio::test]
async fn ids_do_not_depend_on_batches_when_the_output_task_rejects_a_segment() {
    let written = async |batch_size| {
        let (folder, flow) = (Folder::new("", ""), Workflow::new("ids"));
        let records = flow.input("in", from_iter(values(r#"{"n": 1} {} {"n": 3} {} {"n": 5}"#)));
        let output = records.output("out", to_file(folder.path("out.jsonl")).id_field("id"));
        let output = output.batch_size(batch_size).unique_by(|record| record["n"].to::<u8>().ok());
        collect("counts", &output.window(Window::global("w"), count()).trigger(Trigger::watermark()));
        collect("dead", &flow.dead_letters());
        assert_eq!(flow.run().await.unwrap()["out"].rejected, 2);
        folder.lines("out.jsonl")
    };
    let one_by_one = written(1).await;
    assert_eq!(written(2).await, one_by_one);
    assert_eq!(written(5).await, one_by_one);
}

#[tokio::test]
async fn ids_go_on_after_a_resume_as_they_would_have_without_it() {
    let flow = r#"
        workflow = [["in", "out"]]
        dead-letter = "dead"
        catalog = [
            { name = "in", type = "input", plugin = "file", path = "in.jsonl", follow = true },
            { name = "out", type = "output", plugin = "file", path = "out.jsonl", id-field = "id", join = { by = "k" } },
            { name = "dead", type = "output", plugin = "file", path = "dead.jsonl" },
        ]"#;
    let written = async |stops: &[usize]| {
        let folder = Folder::new(flow, "");
        let lines = ["{}\n", "{\"k\":1}\n", "{\"k\":1}\n", "{}\n", "{\"k\":2}\n", "{\"k\":2}\n"];
        for &stop in stops {
            folder.write("in.jsonl", &lines[..stop].concat());
            let flow = Workflow::load(folder.path("flow.toml"), &Registry::default()).unwrap();
            run_until_read(flow.checkpoints(folder.path("state.db")), stop as u64).await.unwrap();
        }
        folder.lines("out.jsonl")
    };
    let at_once = written(&[6]).await;
    assert_has(&at_once, &["/out/0/1-", "/out/0/2-"]);
    assert_eq!(written(&[4, 6]).await, at_once);
}

/// A file output copies what a record has in common with earlier ones.
#[tokio::test]
async fn each_line_is_the_json_of_its_record_whatever_came_before() {
    let records = values(
        r#"{"a":1,"b":"x"} {"a":1,"b":"x"} {"a":2,"b":"x"} {"b":"x","a":2} {"b":"x"} {} 7 {"b":"x","a":2,"c":[1]}
        {"b":"\"","a":2.5,"c":[2]} {"b":"\"","a":2.5,"c":{"a":1}} {"b\n":"2","a":"2.5"} {"b\n":2,"a":null} {"a":2}"#,
    );
    let folder = Folder::new("", "");
    let flow = Workflow::new("lines");
    // Batches start small, so the records come several times.
    let repeated = Vec::from_iter(records.iter().cycle().take(200).cloned());
    flow.input("in", from_iter(repeated.clone())).output("out", to_file(folder.path("out.jsonl")));
    flow.run().await.unwrap();
    assert_eq!(folder.text("out.jsonl"), String::from_iter(repeated.iter().map(|record| format!("{record}\n"))));
}

/// A firing is written over one that the output has finished with.
#[tokio::test]
async fn no_field_of_an_earlier_firing_shows_in_a_later_one() {
    const USERS: u64 = 2500;
    let flow = format!(
        r#"workflow = []
        windows = [
            {{ id = "tens", task = "in", type = "fixed", window-key = "t", range = 10, aggregation = "count" }},
            {{ id = "all", task = "in", type = "global", aggregation = "count" }},
        ]
        triggers = [
            {{ window-id = "tens", on = "watermark", refinement = "accumulating", sync = "out" }},
            {{ window-id = "all", on = "timer", period = "1h", refinement = "accumulating", sync = "out" }},
        ]
        {}"#,
        IN_AND_OUT.replace("\"in.jsonl\"", "\"in.jsonl\"\ngroup-by-key = \"user\""),
    );
    let records =
        [1, 11, 2].into_iter().flat_map(|t| (0..USERS).map(move |user| format!(r#"{{"t":{t},"user":{user}}}"#)));
    let folder = Folder::new(&flow, &String::from_iter(records));
    folder.run(&Registry::default()).await.unwrap();

    let rounds = [
        ("tens", r#""lower":0,"upper":10,"value":1"#),
        ("tens", r#""lower":0,"upper":10,"value":2,"late":true"#),
        ("tens", r#""lower":10,"upper":20,"value":1"#),
        ("all", r#""lower":null,"upper":null,"value":3"#),
    ];
    let lines =
        |(window, rest)| (0..USERS).map(move |user| format!(r#"{{"window":"{window}","group":{user},{rest}}}"#));
    assert!(folder.text("out.jsonl").lines().eq(rounds.into_iter().flat_map(lines)));
}
