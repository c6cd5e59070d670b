use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

#[tokio::test]
async fn orders_are_answered_measured_and_booked_before_the_program_ends() {
    let mut command = tokio::process::Command::from(crate::example("orders"));
    let mut server = command.arg("0").stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let (mut stdout, mut printed) = (BufReader::new(server.stdout.take().unwrap()), String::new());
    stdout.read_line(&mut printed).await.unwrap();
    let url = printed.trim().strip_prefix("Listening on ").unwrap().to_owned();

    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let order = async |customer: u32, item: &str, quantity: u32| {
        let request = client
            .post(format!("{url}/orders"))
            .json(&json!({ "customer": customer, "item": item, "quantity": quantity }));
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.json::<Value>().await.unwrap()["cents"].as_u64())
    };
    assert_eq!(order(1, "kettle", 2).await, (201, Some(4500)));
    assert_eq!(order(2, "kettle", 2).await, (201, Some(5000)), "no discount when that service hangs");
    assert_eq!(order(3, "teapot", 1).await, (201, Some(2500)), "retried");
    assert_eq!(order(1, "kettle", 0).await.0, 422);
    assert_eq!(order(9, "kettle", 1).await.0, 404);
    assert_eq!(order(1, "../customers/1", 1).await.0, 404);
    assert_eq!(order(1, "kettle", 6).await.0, 409);
    assert_eq!(order(1, "glacier", 1).await.0, 504);

    let metrics = client.get(format!("{url}/metrics")).send().await.unwrap().text().await.unwrap();
    assert!(metrics.contains(r#"pipeline_run_success_total{pipeline="checkout"} 3"#), "{metrics}");

    assert_eq!(order(1, "kettle", 1).await.0, 201);
    order(1, "anvil", 1).await;
    assert_eq!(order(1, "kettle", 1).await.0, 503, "the breaker is open");

    assert!(
        Command::new("sh").arg("-c").arg(format!("kill -INT {}", server.id().unwrap())).status().unwrap().success()
    );
    stdout.read_to_string(&mut printed).await.unwrap();
    assert!(server.wait().await.unwrap().success());
    assert_eq!((printed.matches("Booked").count(), printed.lines().last()), (4, Some("All orders are booked")));
}
