//! Headless Chromium, through as much of WebDriver as the tests need.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};
use tempfile::TempDir;
use tests::servers::free_port;

use crate::support::*;

pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    session: TestServer,
    driver: Process,
    _profile: TempDir,
}

impl Browser {
    pub async fn open(url: &str) -> Self {
        let (port, profile) = (free_port(), tempfile::tempdir().unwrap());
        let driver = Process::start(
            Command::new("chromedriver").arg(format!("--port={port}")).env("TMPDIR", profile.path()).process_group(0),
        );
        let site = TestServer::at(format!("http://127.0.0.1:{port}"));
        within_time(until(async || site.request("GET /status").send().await.is_ok())).await;
        let mut args =
            vec!["--headless", "--disable-gpu", "--disable-quic", "--disable-dev-shm-usage", "--no-proxy-server"];
        args.extend([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--window-size=1280,1600",
        ]);
        args.extend((profile.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        let wanted = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let request = site.request("POST /session").json(&json!({"capabilities": {"alwaysMatch": wanted}}));
        let started: Value = request.send().await.unwrap().json().await.unwrap();
        let id = started["value"]["sessionId"].as_str().unwrap_or_else(|| panic!("Chromium did not start: {started}"));
        let browser = Self { session: TestServer::at(format!("{}/session/{id}", site.url)), driver, _profile: profile };
        browser.go(url).await;
        browser
    }

    async fn send(&self, command: &str, body: Value) -> Result<Value, Value> {
        let response = self.session.request(&format!("POST /{command}")).json(&body).send().await.unwrap();
        let (is_success, value) =
            (response.status().is_success(), response.json::<Value>().await.unwrap()["value"].take());
        if is_success { Ok(value) } else { Err(value) }
    }

    /// The page changes by itself, so whatever is done to it is tried for a while.
    async fn eventually(&self, what: &str, attempt: impl AsyncFn() -> Result<Value, Value>) {
        let start = Instant::now();
        while let Err(problem) = attempt().await {
            if start.elapsed() > ms(30_000) {
                panic!(
                    "{what}: {}\n{}\n{:?}",
                    problem["message"],
                    self.run("document.body.innerText").await,
                    self.errors().await
                );
            }
            pause(50).await;
        }
    }

    async fn on(&self, xpath: &str, command: &str, body: Value) {
        self.eventually(xpath, async || {
            let found = self.send("element", json!({"using": "xpath", "value": xpath})).await?;
            let id = found.as_object().and_then(|found| found.values().next()?.as_str()).unwrap();
            self.send(&format!("element/{id}/{command}"), body.clone()).await
        })
        .await;
    }

    pub async fn go(&self, url: &str) {
        self.send("url", json!({"url": url})).await.unwrap();
    }

    pub async fn run(&self, expression: &str) -> Value {
        self.send("execute/sync", json!({"script": format!("return {expression}"), "args": []})).await.unwrap()
    }

    /// Clicks the last link or button that has this text, which is the one in a dialog if a dialog is open.
    pub async fn click(&self, text: &str) {
        self.on(
            &format!("(//*[self::a or self::button][descendant-or-self::*[text() = '{text}']])[last()]"),
            "click",
            json!({}),
        )
        .await;
    }

    pub async fn fill(&self, name: &str, text: &str) {
        let field = format!("(//*[@name = '{name}'])[last()]");
        self.on(&field, "clear", json!({})).await;
        self.on(&field, "value", json!({"text": text})).await;
    }

    pub async fn holds(&self, expression: &str) {
        self.eventually(expression, async || {
            Some(self.run(expression).await).filter(|holds| *holds == true).ok_or(Value::Null)
        })
        .await;
    }

    pub async fn shows(&self, text: &str) {
        self.holds(&format!("document.body.innerText.includes({})", json!(text))).await;
    }

    pub async fn hides(&self, text: &str) {
        self.holds(&format!("!document.body.innerText.includes({})", json!(text))).await;
    }

    /// Waits for a row of a table or a list that has all of these texts.
    pub async fn shows_row(&self, texts: &[&str]) {
        let has_all = format!("row => {}.every(text => row.innerText.includes(text))", json!(texts));
        self.holds(&format!("[...document.querySelectorAll('tr, li')].some({has_all})")).await;
    }

    /// Clicks the element that has this label for screen readers.
    pub async fn click_labelled(&self, label: &str) {
        self.on(&format!("//*[@aria-label = '{label}']"), "click", json!({})).await;
    }

    /// Chooses an option of the `select` that has this name.
    pub async fn choose(&self, name: &str, option: &str) {
        self.on(&format!("//select[@name = '{name}']/option[text() = '{option}']"), "click", json!({})).await;
    }

    /// Opens a tab and goes to it. Returns the handle of the tab before.
    pub async fn open_tab(&self, url: &str) -> Value {
        let earlier = self.session.get("/window").await["value"].take();
        self.go_to_tab(&self.send("window/new", json!({"type": "tab"})).await.unwrap()["handle"]).await;
        self.go(url).await;
        earlier
    }

    pub async fn go_to_tab(&self, handle: &Value) {
        self.send("window", json!({"handle": handle})).await.unwrap();
    }

    /// Sends a command of Chromium's DevTools protocol.
    pub async fn devtools(&self, command: &str, parameters: Value) {
        self.send("goog/cdp/execute", json!({"cmd": command, "params": parameters})).await.unwrap();
    }

    pub async fn assert_no_errors(&self) {
        assert_eq!(self.errors().await, [] as [Value; 0]);
    }

    /// Returns the page's exceptions, and what the content security policy refused.
    pub async fn errors(&self) -> Vec<Value> {
        let log = self.send("se/log", json!({"type": "browser"})).await.unwrap();
        log.as_array().unwrap().iter().filter(|entry| entry["source"] != "network").cloned().collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        Command::new("sh").arg("-c").arg(format!("kill -9 -{}", self.driver.child.id())).status().unwrap();
    }
}
