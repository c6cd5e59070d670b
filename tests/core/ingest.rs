//! One service that uses typed results, batches, a switch, fan-out, undo and keyed policies together.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use pipeline::prelude::*;

use crate::support::*;

struct Doc {
    tenant: u32,
    body: &'static str,
}

struct Reservation(u32);
struct Kind(bool);
struct Scan(&'static str);
struct Text(String);
struct Chunk(String);
struct Vector(usize);
struct Row(usize);

#[derive(Debug, Clone, PartialEq)]
struct Receipt(Vec<usize>);

struct Api {
    refusals: AtomicU32,
    log: Log,
}

struct Db(Log);

#[derive(Debug, thiserror::Error)]
#[error("too many requests")]
struct ApiError(#[source] RetryAfter);

impl Kind {
    fn is_pdf(&self) -> bool {
        self.0
    }
}

#[step]
fn reserve_quota(#[input] doc: &Doc) -> Reservation {
    Reservation(doc.tenant)
}

#[sink]
fn release_quota(#[current] reservation: &Reservation, #[state] db: &Db) {
    db.0.push(format!("release {}", reservation.0));
}

#[step]
fn detect(#[input] doc: &Doc) -> Kind {
    Kind(doc.body.starts_with('%'))
}

#[step]
fn ocr(#[input] doc: &Doc) -> Scan {
    Scan(&doc.body[1..])
}

#[step]
fn pdf_text(#[current] scan: &Scan) -> Text {
    Text(scan.0.to_uppercase())
}

#[step]
fn html_text(#[input] doc: &Doc) -> Text {
    Text(doc.body.to_owned())
}

#[step]
fn split(#[current] text: &Text) -> Many<Chunk> {
    text.0.split_whitespace().map(|word| Chunk(word.to_owned())).collect()
}

#[step]
async fn embed(
    #[object] chunks: Batch<'_, Chunk>,
    #[input] docs: Batch<'_, Doc>,
    #[state] api: &Api,
) -> Result<Vec<Vector>, ApiError> {
    let members = chunks.iter().zip(&docs).map(|(chunk, doc)| format!("{}:{}", doc.tenant, chunk.0));
    api.log.push(Vec::from_iter(members).join(" "));
    if api.refusals.load(SeqCst) > 0 {
        api.refusals.fetch_sub(1, SeqCst);
        return Err(ApiError(RetryAfter(ms(2000))));
    }
    Ok(chunks.iter().map(|chunk| Vector(chunk.0.len())).collect())
}

#[step]
fn row(#[current] vector: &Vector) -> Row {
    Row(vector.0)
}

#[step]
fn receipt(#[current] vectors: All<'_, Vector>) -> Receipt {
    Receipt(vectors.map(|vector| vector.0).collect())
}

#[sink(background)]
async fn insert(#[current] rows: Batch<'_, Row>, #[state] db: &Db) -> anyhow::Result<()> {
    let mut rows = Vec::from_iter(rows.iter().map(|row| row.0));
    rows.sort_unstable();
    db.0.push(format!("insert {rows:?}"));
    Ok(())
}

/// Returns the service, the log of its API and the log of its database. The API refuses its first calls.
fn service(refusals: u32) -> Result<(Pipeline<Doc, Receipt>, Log, Log), pipeline::BuildError> {
    let (api, db) = (Log::default(), Log::default());
    let wait = ms(20);
    let ingest: Pipeline<Doc, Receipt> = Pipeline::builder("ingest")
        .step(reserve_quota.undo_with(release_quota))
        .step(detect)
        .switch(|switch| {
            switch
                .case(|kind: &Kind| kind.is_pdf(), |arm| arm.step(ocr).step(pdf_text))
                .otherwise(|arm| arm.step(html_text))
        })
        .step(split)
        .for_each::<Chunk>()
        .step(
            embed
                .batch_size(64)
                .batch_timeout(wait)
                .batch_by(|doc: &Doc| doc.tenant)
                .wrap(RateLimit::per_second(5).by(|doc: &Doc| doc.tenant))
                .wrap(Retry::attempts(3)),
        )
        .step(row)
        .step(receipt)
        .sink(insert.batch_size(500))
        .state(Api { refusals: refusals.into(), log: api.clone() })
        .state(Db(db.clone()))
        .returning::<Receipt>()
        .build()?;
    Ok((ingest, api, db))
}

#[tokio::test(start_paused = true)]
async fn the_chunks_of_each_tenant_share_a_call_and_all_rows_share_an_insert() {
    let (ingest, api, db) = service(0).unwrap();
    let docs = [(1, "%a bb"), (2, "ccc"), (1, "dddd"), (3, "")].map(|(tenant, body)| Doc { tenant, body });
    let receipts = Vec::from_iter(invoke_all(&ingest, docs).await.into_iter().map(|result| result.unwrap().0));
    assert_eq!(receipts, [vec![1, 2], vec![3], vec![4], vec![]]);
    let mut calls = api.lines();
    calls.sort();
    assert_eq!(calls, ["1:A 1:BB 1:dddd", "2:ccc"]);
    assert!(db.lines().is_empty());
    pause(10).await;
    assert_eq!(db.lines(), ["insert [1, 2, 3, 4]"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_batch_is_repeated_when_the_api_says_and_a_failed_run_releases_its_quota() {
    let (ingest, api, db) = service(4).unwrap();
    let (failed, elapsed) = timed(ingest.invoke(Doc { tenant: 7, body: "a b" })).await;
    assert!(failed.unwrap_err().downcast_ref::<ApiError>().is_some());
    assert_eq!((elapsed, api.lines().len()), (ms(4020), 3));
    assert_eq!(db.lines(), ["release 7"]);

    assert_eq!(ingest.invoke(Doc { tenant: 7, body: "a b" }).await.unwrap(), Receipt(vec![1, 1]));
    ingest.close().await.unwrap();
    assert_eq!(db.lines(), ["release 7", "insert [1, 1]"]);
}
