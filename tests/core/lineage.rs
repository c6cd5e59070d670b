//! Tags, uids and authors.

use std::time::SystemTime;

use pipeline::Family;
use pipeline::prelude::*;

use crate::support::*;

#[tokio::test]
async fn every_result_knows_the_tag_that_made_it() {
    #[step]
    fn own_tag(me: &ComponentTag) -> ComponentTag {
        me.clone()
    }
    let first = builder().step(score(1).named("old")).build().unwrap().run(()).await.unwrap();
    let second = builder().step(own_tag).build().unwrap().run_with((), Context::new().inherit(&first)).await.unwrap();
    let [old, new] = Vec::from_iter(second.results().entries())[..] else { panic!("{second:?}") };

    assert_eq!((old.get(), old.name(), old.is_current()), (Some(&Score(1)), Some("old"), false));
    assert_eq!((old.tag().id(), old.tag().family(), old.tag().pipeline_tag()), ("score1", Family::Step, first.tag()));
    assert_eq!((new.get(), new.tag().pipeline_tag(), new.is_current()), (Some(new.tag()), second.tag(), true));
    assert_ne!(new.tag().uid(), second.tag().uid());
}

#[tokio::test]
async fn the_author_is_anonymous_or_resolved() {
    assert_eq!(builder().build().unwrap().run(()).await.unwrap().tag().author(), "anonymous");
    let resolver = |id: &u32, context: &Context| format!("{}-{id}", context.get::<str>("team").unwrap());
    let output = builder().author(resolver).build().unwrap().run_with(7, Context::new().with("team", "ops")).await;
    assert_eq!(output.unwrap().tag().author(), "ops-7");
}

#[tokio::test]
async fn uids_are_made_when_read_and_carry_the_start_of_the_run() {
    let log = Log::default();
    let made = log.clone();
    let uids = UidGenerator::custom(move |time| {
        made.push("made");
        format!("{time:?}")
    });
    let output = logged().0.step(mark).uid_generator(uids).build().unwrap().run(()).await.unwrap();
    assert!(log.lines().is_empty());
    let started = format!("{:?}", output.tag().started_at());
    assert_eq!([output.tag().uid(), output.tag().uid(), output.calls().next().unwrap().tag().uid()], [&started; 3]);
    assert_eq!(log.lines().len(), 2);
}

#[tokio::test]
async fn the_default_uid_is_a_uuid_of_version_7() {
    let output = builder().build().unwrap().run(()).await.unwrap();
    let hex = output.tag().uid().replace('-', "");
    let started = output.tag().started_at().duration_since(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!((hex.len(), &hex[12..13], u128::from_str_radix(&hex[..12], 16)), (32, "7", Ok(started.as_millis())));
}
