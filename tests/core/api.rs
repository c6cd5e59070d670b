//! The names that programs are written against, all in one pipeline. It is also built as a crate of its own.

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use pipeline::prelude::*;

static SEEN: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Tokens(Vec<String>);
struct Matches(usize);
struct Score(f64);
struct Flag;
struct Word(String);
struct User;
struct Stock;

pub struct Matcher(&'static str);

#[step]
fn tokenize(#[input] text: &str) -> Tokens {
    Tokens(text.split_whitespace().map(String::from).collect())
}

#[step(id = "matcher")]
impl Matcher {
    fn find(&self, #[current] tokens: &Tokens) -> Matches {
        Matches(tokens.0.iter().filter(|token| *token == self.0).count())
    }
}

#[step(name = "fast")]
async fn score(#[current] tokens: &Tokens, #[context("lang")] lang: Option<&String>) -> io::Result<Score> {
    lang.map(|_| Score(tokens.0.len() as f64)).ok_or(io::Error::other("no language"))
}

#[step]
fn flag(#[latest] score: Option<&Score>) -> Option<Flag> {
    score.map(|_| Flag)
}

#[step]
fn words(#[current] tokens: &Tokens) -> Many<Word> {
    tokens.0.iter().cloned().map(Word).collect()
}

#[step]
async fn fetch_user() -> User {
    User
}

#[step]
async fn fetch_stock() -> Stock {
    Stock
}

#[sink]
fn log(#[current(name = "fast")] score: &Score, #[current] words: All<'_, Word>, run: &PipelineTag, me: &ComponentTag) {
    let words = Vec::from_iter(words.map(|word| word.0.as_str())).join("+");
    SEEN.lock().unwrap().push(format!("{}/{}: {} {words}", run.pipeline(), me.id(), score.0));
}

#[sink(background)]
async fn publish(#[current] matches: &Matches, #[input] text: &str) -> anyhow::Result<()> {
    anyhow::bail!("cannot publish {} in {text}", matches.0)
}

struct Audit;

impl Wrapper for Audit {
    async fn around(&self, next: Next<'_>) -> Result<Outcome, pipeline::Error> {
        next.run().await
    }
}

fn shareable<T: Clone + Send + Sync>(value: T) -> T {
    value
}

fn sendable<T: Send>(value: T) -> T {
    value
}

#[cfg_attr(test, tokio::test)]
#[cfg_attr(not(test), tokio::main)]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let limit = Duration::from_secs(5);
    let pipeline = Pipeline::<String>::builder("demo")
        .step(tokenize)
        .step(Matcher("be"))
        .step(
            score
                .with_id("scorer")
                .wrap(Timeout::after(limit))
                .wrap(Retry::attempts(3))
                .on_error(|_error| Ok(Score(0.0))),
        )
        .step(flag.when(|context| context.get::<bool>("strict").is_some()).evaluate(|_flag| Strategy::Stop))
        .step(words.pinned())
        .concurrently(|group| group.step(fetch_user).step(fetch_stock))
        .sink(log.wrap(Audit))
        .sink(publish.on_error(|_error| Ok(())))
        .background_capacity(1024)
        .close_timeout(limit)
        .build()?;
    let pipeline = shareable(pipeline);

    let first = sendable(pipeline.run("to be".to_owned())).await?;
    let context = Context::new().with("lang", "en".to_owned()).with("strict", true).inherit(&first);
    let second = pipeline.run_with("be or be".to_owned(), context).await?;
    pipeline.close().await?;

    assert_eq!(second.results().current::<Matches>().unwrap().0, 2);
    assert!(second.results().current::<User>().is_none() && second.results().latest::<User>().is_some());
    assert_eq!(second.results().all::<Word>().count(), 5);
    assert_ne!(second.tag().uid(), first.tag().uid());
    assert_eq!(*SEEN.lock().unwrap(), ["demo/log: 0 to+be", "demo/log: 3 be+or+be"]);
    assert_eq!(tokenize().call("a unit test calls the function with plain arguments").0.len(), 9);
    Ok(())
}
