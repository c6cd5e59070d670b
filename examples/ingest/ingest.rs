//! What happens to a document: it is turned into text, split into chunks, embedded and stored.

use std::time::Duration;

use pipeline::prelude::*;
use serde::{Deserialize, Serialize};

use crate::embeddings::{Api, ApiError, Vector};
use crate::storage::{Db, OverQuota, Quotas, Reservation, Row};

#[derive(Deserialize)]
pub struct Doc {
    tenant: u32,
    name: String,
    content: String,
}

#[derive(PartialEq)]
enum Kind {
    Pdf,
    Html,
}

struct Pages(Vec<String>);
struct Text(String);
struct Chunk(String);

#[derive(Clone, Serialize)]
pub struct Receipt {
    chunks: usize,
    bytes_left: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("the document has no text")]
pub struct NoText;

#[step]
fn reserve_quota(#[input] doc: &Doc, #[state] quotas: &Quotas) -> Result<Reservation, OverQuota> {
    quotas.reserve(doc.tenant, doc.content.len())
}

#[sink]
fn release_quota(#[current] reservation: &Reservation, #[state] quotas: &Quotas) {
    quotas.release(reservation);
}

#[step]
fn detect(#[input] doc: &Doc) -> Kind {
    if doc.content.starts_with("%PDF") { Kind::Pdf } else { Kind::Html }
}

/// Stands in for text recognition. A PDF here is `%PDF` and then its pages, with `|` between them.
#[step(blocking)]
fn ocr(#[input] doc: &Doc) -> Pages {
    Pages(doc.content.trim_start_matches("%PDF").split('|').map(String::from).collect())
}

#[step]
fn pdf_text(#[current] pages: &Pages) -> Text {
    Text(pages.0.join(" "))
}

#[step]
fn html_text(#[input] doc: &Doc) -> Text {
    let outside_tags = doc.content.split('<').map(|part| part.split_once('>').map_or(part, |(_tag, text)| text));
    Text(outside_tags.collect())
}

#[step]
fn split(#[current] text: &Text) -> Result<Many<Chunk>, NoText> {
    if !text.0.contains(char::is_alphanumeric) {
        return Err(NoText);
    }
    let sentences = text.0.split('.').map(str::trim).filter(|sentence| !sentence.is_empty());
    Ok(sentences.map(|sentence| Chunk(sentence.into())).collect())
}

/// Embeds chunks from any number of documents in one request. `batch_by` makes sure that they have the same tenant.
#[step]
async fn embed(
    #[object] chunks: Batch<'_, Chunk>,
    #[input] docs: Batch<'_, Doc>,
    #[state] api: &Api,
) -> Result<Vec<Vector>, ApiError> {
    let texts: Vec<&str> = chunks.iter().map(|chunk| chunk.0.as_str()).collect();
    api.embed(docs[0].tenant, &texts).await
}

#[step]
fn row(#[input] doc: &Doc, #[object] chunk: &Chunk, #[current] vector: &Vector) -> Row {
    Row { tenant: doc.tenant, document: doc.name.clone(), text: chunk.0.clone(), vector: vector.clone() }
}

#[step]
fn receipt(#[current] rows: All<'_, Row>, #[current] reservation: &Reservation) -> Receipt {
    Receipt { chunks: rows.count(), bytes_left: reservation.bytes_left }
}

#[sink(background)]
async fn insert(#[current] rows: Batch<'_, Row>, #[state] db: &Db) -> anyhow::Result<()> {
    db.insert(&rows).await
}

pub fn pipeline(api: Api, quotas: Quotas, db: Db) -> Result<Pipeline<Doc, Receipt>, pipeline::BuildError> {
    Pipeline::builder("ingest")
        .state(api)
        .state(quotas)
        .state(db)
        .step(reserve_quota.undo_with(release_quota))
        .step(detect)
        .switch(|switch| {
            switch
                .case(|kind: &Kind| *kind == Kind::Pdf, |arm| arm.step(ocr).step(pdf_text))
                .otherwise(|arm| arm.step(html_text))
        })
        .step(split)
        .for_each::<Chunk>()
        .step(
            embed
                .batch_size(64)
                .batch_timeout(Duration::from_millis(50))
                .batch_by(|doc: &Doc| doc.tenant)
                .wrap(Timeout::after(Duration::from_secs(5)))
                .wrap(RateLimit::per_second(5).by(|doc: &Doc| doc.tenant))
                .wrap(Retry::attempts(3))
                .wrap(Cache::<Vector>::by(|doc: &Doc, chunk: &Chunk| (doc.tenant, chunk.0.clone()))),
        )
        .step(row)
        .step(receipt)
        .sink(insert.batch_size(500).batch_timeout(Duration::from_secs(1)))
        .deadline(Duration::from_secs(30))
        .returning::<Receipt>()
        .build()
}
