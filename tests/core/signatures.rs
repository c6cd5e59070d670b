//! `#[steps]` and `Spread`.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use pipeline::prelude::*;

use crate::support::*;

mod bank {
    use super::*;

    #[derive(Default)]
    pub struct Bank {
        balance: AtomicU32,
    }

    #[steps]
    impl Bank {
        const FEE: u32 = 1;

        pub fn balance(&self) -> u32 {
            self.balance.load(SeqCst)
        }

        fn is_large(amount: &u32) -> bool {
            *amount > 100
        }

        fn add(&self, amount: u32) {
            self.balance.fetch_add(amount, SeqCst);
        }

        #[initializer]
        pub fn open(&self) -> u32 {
            self.balance()
        }

        /// Takes the amount and the fee.
        #[step(name = "charged")]
        pub async fn charge(&self, #[input] amount: &u32) -> Score {
            pause(1).await;
            self.add(amount + Self::FEE);
            Score(amount + Self::FEE)
        }

        #[step(id = "check", when_input = Self::is_large)]
        pub fn refuse(&self, #[payload] before: &u32) -> Result<(), Boom> {
            Err(Boom(*before))
        }

        #[sink]
        pub fn refund(&self, #[current(name = "charged")] Score(amount): &Score) {
            self.balance.fetch_sub(*amount, SeqCst);
        }

        #[sink(background, batch_size = 2)]
        pub async fn audit(&self, #[current] scores: Batch<'_, Score>, #[state] log: &Log) {
            log.push(format!("{} of {}", scores.len(), self.balance()));
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
struct Title(&'static str);

#[step]
fn parse(#[input] number: &u32) -> Result<Spread<(Title, Score)>, Boom> {
    if *number == 0 { Err(Boom(0)) } else { Ok(Spread((Title("parsed"), Score(*number)))) }
}

#[step]
fn join(#[current] title: &Title, #[current] score: &Score) -> String {
    format!("{} {}", title.0, score.0)
}

#[tokio::test(start_paused = true)]
async fn the_methods_of_one_block_share_their_value_and_keep_their_options() {
    let bank = Arc::new(bank::Bank::default());
    let (builder, log) = logged::<u32>();
    let builder = builder.initializer(bank.open()).step(bank.charge().undo_with(bank.refund())).step(bank.refuse());
    let pipeline = builder.sink(bank.audit()).returning::<Score>().build().unwrap();
    let ids = pipeline.describe().components.into_iter().map(|component| component.id);
    assert_eq!(Vec::from_iter(ids), ["open", "charge", "check", "audit", "refund"]);

    assert_eq!(summary(invoke_all(&pipeline, [10, 20]).await), "11, 21");
    pause(10).await;
    assert_eq!(summary(invoke_all(&pipeline, [500]).await), "boom 32");
    assert_eq!((bank.balance(), log.lines()), (32, vec!["2 of 32".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn a_method_can_be_called_without_a_pipeline() {
    let bank = Arc::new(bank::Bank::default());
    assert_eq!(bank.charge().call(&4).await, Score(5));
    bank.refund().call(&Score(2));
    assert_eq!(bank.balance(), 3);
}

#[tokio::test]
async fn a_block_can_be_generic() {
    struct Constant<T>(T);

    #[steps]
    impl<T> Constant<T>
    where
        T: Clone + Send + Sync + 'static,
    {
        #[step]
        fn once(&self) -> Option<T> {
            Some(self.0.clone())
        }

        #[step]
        async fn repeat(&self, #[input] count: &u32, #[current] earlier: &T) -> Many<T> {
            Many(vec![earlier.clone(); *count as usize])
        }
    }
    let (seven, title) = (Arc::new(Constant(Score(7))), Arc::new(Constant(Title("a"))));
    let pipeline = builder::<u32>().step(seven.once()).step(title.once()).step(seven.repeat()).build().unwrap();
    let output = pipeline.run(2).await.unwrap();
    assert_eq!((scores(&output), output.results().current()), (vec![7, 7, 7], Some(&Title("a"))));
}

#[tokio::test]
async fn each_element_of_a_spread_is_a_result_and_a_plain_tuple_is_one() {
    #[step]
    fn tuple() -> (Title, Score) {
        (Title("tuple"), Score(9))
    }
    let output = builder::<u32>().step(parse).step(tuple).step(join).build().unwrap().run(3).await.unwrap();
    assert_eq!(output.results().current::<String>().unwrap(), "parsed 3");
    let makers = output.results().entries().map(|entry| entry.tag().id());
    assert_eq!(Vec::from_iter(makers), ["parse", "parse", "tuple", "join"]);
}

#[tokio::test]
async fn the_elements_of_a_spread_can_be_taken_one_by_one() {
    let mut output = builder::<u32>().step(score(1)).step(parse).build().unwrap().run(3).await.unwrap();
    assert_eq!(output.take().await, Ok(Title("parsed")));
    assert_eq!((output.results().current::<Title>(), output.results().entries().len()), (None, 2));
    assert_eq!(output.take_all().await, Ok(vec![Score(1), Score(3)]));
    assert_eq!(output.results().entries().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_spread_can_come_from_a_closure_a_batch_a_handler_or_a_nested_pipeline() {
    #[step]
    fn batched(#[input] numbers: Batch<'_, u32>) -> Vec<Spread<(Score, Title)>> {
        numbers.into_iter().map(|&number| Spread((Score(number), Title("batch")))).collect()
    }
    let spread = |title| Spread((Title(title), Score(0)));
    let handled = || parse.wrap(Retry::attempts(2)).on_error(move |_| Ok(spread("handler")));
    for (builder, expected) in [
        (builder::<u32>().step(step_fn("closure", move |_| Ok(spread("closure"))).flatten()), "closure 0"),
        (builder().step(batched), "batch 0"),
        (builder().step(handled()), "handler 0"),
        (builder().step(builder::<u32>().step(handled()).build().unwrap()), "handler 0"),
    ] {
        assert_eq!(builder.step(join).returning::<String>().build().unwrap().invoke(0).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn an_evaluator_sees_and_skips_the_whole_spread() {
    let step = parse.evaluate(|(_, score)| if score.0 == 1 { Strategy::Skip } else { Strategy::Continue });
    let pipeline = builder::<u32>().step(step).build().unwrap();
    for (input, entries) in [(1, 0), (2, 2)] {
        assert_eq!(pipeline.run(input).await.unwrap().results().entries().len(), entries);
    }
}

#[test]
fn spreads_that_cannot_work() {
    #[step]
    fn twins() -> Spread<(Score, Score)> {
        Spread((Score(1), Score(2)))
    }
    #[step]
    fn doubtful() -> Spread<(Score, Option<Title>)> {
        Spread((Score(1), None))
    }
    let closure = step_fn("closure", |_| Ok(Spread((1_u8, 'a'))));
    assert_eq!(
        mistakes(builder::<u32>().step(twins).step(doubtful).step(closure).step(parse.named("page"))),
        [
            "twins: returns a `Spread` with two elements of type `Score`; give each meaning a type of its own",
            "doubtful: returns a `Spread` with the element `Option<Title>`; each element must be one plain result",
            "closure: is a closure that returns `Spread<(u8, char)>`; add `.flatten()` to register what is inside",
            "parse: has the name \"page\", but no result of its own to give it to",
        ]
    );
}
