//! Tuples of aggregations in workflows that are written in Rust.

use pipeline::records::{Time, Value};
use pipeline::stream::Aggregation as _;
use pipeline::stream::aggregation::*;
use pipeline::stream::plugin::from_iter;
use pipeline::stream::{Trigger, Window, Workflow};
use serde::{Deserialize, Serialize};

use super::{output_of, restored, state_of};
use crate::support::*;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Ride {
    at: i64,
    fare: u64,
    tip: Option<u64>,
}

fn ride(at: i64, fare: u64, tip: Option<u64>) -> Ride {
    Ride { at, fare, tip }
}

#[tokio::test]
async fn a_tuple_is_mapped_into_a_struct() {
    #[derive(Debug, Clone, PartialEq, Serialize)]
    struct Totals {
        rides: u64,
        fares: u64,
        tips: u64,
        least_tip: Option<u64>,
    }
    let tip = |ride: &Ride| ride.tip;
    let totals = (count(), sum(|ride: &Ride| ride.fare), sum(tip).named("tips"), min(tip))
        .map(|(rides, fares, tips, least_tip)| Totals { rides, fares, tips, least_tip });
    let flow = Workflow::new("rides");
    let rides = flow.input("in", from_iter([ride(1, 10, None), ride(2, 20, Some(3)), ride(11, 5, None)]));
    let tens = rides.window(Window::fixed("tens", |ride: &Ride| ride.at, 10), totals);
    let firings = collect("out", &tens.trigger(Trigger::watermark()));
    flow.run().await.unwrap();
    let expected = [
        (0, Totals { rides: 2, fares: 30, tips: 3, least_tip: Some(3) }),
        (10, Totals { rides: 1, fares: 5, tips: 0, least_tip: None }),
    ];
    assert_eq!(lowers(&firings), expected);
}

#[test]
fn members_that_have_taken_nothing_have_no_value() {
    let tip = |ride: &Ride| ride.tip;
    let of_amounts = (max(tip), average(tip), median(tip), count_distinct(tip), sum(tip).optional());
    let of_segments = (first_of(tip), last_of(tip), max_by(tip), top(2, tip), latest(|_: &Ride| None));
    let output = output_of(&(count(), of_amounts, of_segments), &[ride(1, 10, None)]);
    assert_eq!(output, (1, (None, None, None, None, None), (None, None, None, None, None)));
}

#[tokio::test]
async fn a_segment_that_one_member_rejects_changes_no_member() {
    let flow = Workflow::new("prices");
    let prices = flow.input("in", from_iter(values(r#""$1" "$2" "€9" "tea" "$4" "€9" null"#)));
    let members = (count(), last(), sum(Value::clone), max_by(Value::clone));
    let firings = collect("out", &prices.window(Window::global("all"), members).trigger(Trigger::segment(100)));
    let rejected = collect("dead", &flow.dead_letters());
    flow.run().await.unwrap();
    assert_eq!(Value::of(&firings.all()[0].value).unwrap().to_string(), r#"[4,null,7,"$4"]"#);
    assert_eq!(rejected.all().len(), 3);
}

#[test]
fn times_are_ranked() {
    let at = |ride: &Ride| Time::from_millis(ride.at);
    let rides = [ride(5, 1, None), ride(-2, 2, None), ride(9, 3, None), ride(7, 4, None)];
    let output = output_of(&(earliest(at), latest(at), min_by(at)), &rides);
    assert_eq!(output, (Some(at(&rides[1])), Some(at(&rides[2])), Some(rides[1])));
}

#[test]
fn a_null_that_was_kept_is_still_there_after_a_checkpoint() {
    let members = (first(), fold((), |(), _: &Option<u8>| {}).optional());
    assert_eq!(members.output(&restored(&state_of(&members, &[None, Some(1)]))), (Some(None), Some(())));
}

#[test]
fn the_name_of_a_tuple_changes_with_the_order_of_its_members() {
    let (fares, tips) = (|| sum(|ride: &Ride| ride.fare), || sum(|ride: &Ride| ride.tip).named("tips"));
    assert_eq!((fares(), tips()).name(), "(sum, tips = sum)");
    assert_eq!((tips(), fares()).name(), "(tips = sum, sum)");
}

#[test]
fn a_label_tells_two_members_of_one_kind_apart() {
    let (fares, tips) = (|| sum(|ride: &Ride| ride.fare), || sum(|ride: &Ride| ride.tip));
    assert_eq!((fares(), tips()).name(), "(sum, sum)");
    assert_ne!((fares(), tips().named("tips")).name(), (tips().named("tips"), fares()).name());
}

#[test]
#[should_panic(expected = "from 1 to 10000, not 0")]
fn a_top_of_nothing_is_refused() {
    top(0, |ride: &Ride| ride.fare);
}

#[test]
#[should_panic(expected = "from 0 to 1, not 99")]
fn a_percentage_is_refused_as_a_quantile() {
    quantile(99.0, |ride: &Ride| ride.fare);
}
