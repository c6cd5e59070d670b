use tests::assert_has;

#[test]
fn each_order_is_charged_once_and_those_that_fail_are_refunded() {
    let output = crate::example("saga").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_has(&printed, &["mailed ada: one kettle", "step `paid` of pipeline `order` failed: timed out", "cancelled"]);
    assert_eq!(printed.lines().last(), Some("The payment service saw 3 requests, 3 charges and 2 refunds"));
}
