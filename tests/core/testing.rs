//! The support for users' own tests.

use pipeline::Trial;
use pipeline::prelude::*;

use crate::support::*;

#[tokio::test]
async fn a_trial_makes_up_every_kind_of_argument() {
    #[step]
    fn sum(
        #[input] input: &u32,
        #[current(name = "a")] named: &Score,
        #[latest] all: All<'_, Score>,
        #[latest(name = "old")] old: &u32,
        #[context("k")] k: &u32,
        #[state] state: &u32,
        #[payload] payload: &u32,
        #[object] object: &u32,
    ) -> String {
        format!(
            "{input} {} {:?} {old} {k} {state} {payload} {object}",
            named.0,
            Vec::from_iter(all.map(|score| score.0))
        )
    }
    let trial = Trial::new(1_u32).current_named("a", Score(2)).current(Score(3)).inherited(Score(4));
    let trial = trial.inherited_named("old", 5_u32).context("k", 6_u32).state(7_u32).payload(8_u32).object(9_u32);
    assert_eq!(trial.step(sum).await.unwrap().results().current::<String>().unwrap(), "1 2 [4, 2, 3] 5 6 7 8 9");
}

#[tokio::test(start_paused = true)]
async fn a_trial_returns_errors_and_waits_for_a_background_sink() {
    assert_eq!(Trial::new(()).step(fail).await.unwrap_err().downcast_ref(), Some(&Boom(1)));
    assert_eq!(Trial::new(()).sink(failing_sink.background()).await.unwrap_err().downcast_ref(), Some(&Boom(2)));
    let log = Log::default();
    Trial::new(()).state(log.clone()).sink(slow_note.background()).await.unwrap();
    assert_eq!(log.lines().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_replacement_keeps_the_place_id_and_options() {
    #[step(name = "remote")]
    async fn remote() -> Score {
        unreachable!("it is replaced")
    }
    let app = || {
        let step = remote.wrap(Timeout::after(ms(60_000))).on_error(|_| Ok(Score(0)));
        logged::<()>().0.step(step).step(score(9)).sink(failing_sink)
    };
    for (builder, expected) in [(app().replace("remote", score(1)), 1), (app().replace("remote", fail), 0)] {
        let output = builder.replace("failing_sink", note).build().unwrap().run(()).await.unwrap();
        assert_eq!(scores(&output), [expected, 9]);
        assert_eq!(output.results().current_named("remote"), Some(&Score(expected)));
        assert_eq!(Vec::from_iter(output.calls().map(|call| call.id())), ["remote", "score9", "failing_sink"]);
    }
    let error = app().replace("remot", fail).replace("remote", mark).replace("score9", note).build().unwrap_err();
    assert_eq!(error.mistakes().len(), 3);
    assert!(error.to_string().contains(r#"no component `remot` to replace; did you mean "remote"?"#), "{error}");
}
