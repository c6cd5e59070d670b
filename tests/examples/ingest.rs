use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

#[tokio::test]
async fn documents_are_embedded_in_batches_and_stored_before_the_program_ends() {
    let mut command = tokio::process::Command::from(crate::example("ingest"));
    let mut server = command.arg("0").stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let mut stdout = BufReader::new(server.stdout.take().unwrap());
    let mut printed = String::new();
    stdout.read_line(&mut printed).await.unwrap();
    let url = printed.trim().strip_prefix("Listening on ").unwrap().to_owned();

    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let upload = async |tenant: u32, content: &str| {
        let doc = json!({ "tenant": tenant, "name": "notes", "content": content });
        let response = client.post(format!("{url}/documents")).json(&doc).send().await.unwrap();
        if !response.status().is_success() {
            return Err(response.status().as_u16());
        }
        let receipt: Value = response.json().await.unwrap();
        Ok((receipt["chunks"].as_u64().unwrap(), receipt["bytes_left"].as_u64().unwrap()))
    };
    assert_eq!(upload(1, "<p>Tea. Coffee.</p>").await, Ok((2, 9981)));
    assert_eq!(upload(1, "%PDF Tea.|Coffee.|Milk.").await, Ok((3, 9958)));
    assert_eq!(upload(1, "<hr>").await, Err(422));
    assert_eq!(upload(1, &"a".repeat(9959)).await, Err(413));
    assert_eq!(upload(1, "Tea.").await, Ok((1, 9954)), "the refused documents take no quota");

    let start = Instant::now();
    assert_eq!(upload(2, "Juice.").await, Ok((1, 9994)));
    assert!(start.elapsed() >= Duration::from_secs(1), "the retry waits as Retry-After says");

    assert_eq!(upload(3, "Tea.").await, Err(503), "a tenant does not get what is cached for another");
    assert_eq!(upload(3, &"a".repeat(9999)).await, Err(503), "the failed document's quota is released");

    let texts: Vec<_> = (0..20).map(|number| format!("Cup {number}.")).collect();
    for receipt in join_all(texts.iter().map(|text| upload(4, text))).await {
        assert_eq!(receipt.unwrap().0, 1);
    }

    let interrupt = format!("kill -INT {}", server.id().unwrap());
    assert!(Command::new("sh").arg("-c").arg(interrupt).status().unwrap().success());
    stdout.read_to_string(&mut printed).await.unwrap();
    assert!(server.wait().await.unwrap().success());
    assert_eq!(printed.lines().last(), Some("All documents are stored"));

    assert_eq!(batch_sizes(&printed, 1), [2, 1], "only the chunks that are not cached are sent");
    assert_eq!(printed.matches("Told tenant 2 to wait").count(), 1);
    let shared = batch_sizes(&printed, 4);
    assert!(shared.iter().sum::<usize>() == 20 && shared.len() < 10, "concurrent uploads share requests: {shared:?}");

    let inserts: Vec<_> = printed.lines().filter_map(|line| line.strip_prefix("Inserted ")).collect();
    let rows: Vec<_> = inserts.iter().flat_map(|rows| serde_json::from_str::<Vec<Value>>(rows).unwrap()).collect();
    assert!(rows.len() == 27 && inserts.len() < 14, "{printed}");
    let coffee = json!({ "tenant": 1, "document": "notes", "text": "Coffee", "vector": [0.0, 2.0, 0.0, 1.0, 0.0] });
    assert_eq!(rows.iter().filter(|&row| *row == coffee).count(), 2);
}

/// Returns the number of chunks in each request that the embedding API has answered for the tenant.
fn batch_sizes(printed: &str, tenant: u32) -> Vec<usize> {
    let suffix = format!(" chunk(s) for tenant {tenant}");
    printed.lines().filter_map(|line| line.strip_prefix("Embedded ")?.strip_suffix(&suffix)?.parse().ok()).collect()
}
