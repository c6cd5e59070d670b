use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

#[tokio::test]
async fn the_dashboard_has_all_three_kinds_of_work() {
    let mut command = tokio::process::Command::from(crate::example("dashboard"));
    let folder = tempfile::tempdir().unwrap();
    let mut server =
        command.arg("0").env("TMPDIR", folder.path()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let line = BufReader::new(server.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    let (url, client) = (line.strip_prefix("Open ").unwrap(), reqwest::Client::builder().no_proxy().build().unwrap());
    for (path, count) in [
        ("api/pipelines", "/pipelines/0/runs/done"),
        ("stats", "/completeCount"),
        ("api/streams", "/streams/0/tasks/0/counts/read"),
    ] {
        let read = async || client.get(format!("{url}/{path}")).send().await.unwrap().json::<Value>().await.unwrap();
        let rising = async {
            while read().await.pointer(count).and_then(Value::as_u64).unwrap_or(0) == 0 {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), rising).await.expect(path);
    }
}
