//! One client answers questions about stock, and another asks one.
//!
//! Start a broker, then: `cargo run -p topicmesh-client --example stock [URL]`

use std::time::Duration;

use topicmesh_client::{Client, Messages, Options, Publication, Result};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let url = std::env::args().nth(1);
    let url = url.as_deref().unwrap_or("http://127.0.0.1:8080");

    let (warehouse, questions) = Options::new().connect(url).await?;
    warehouse.subscribe("stock/*/count").await?;
    tokio::spawn(answer(warehouse.clone(), questions));

    let (shop, _) = Options::new().connect(url).await?;
    let question = Publication::new("stock/beer/count", "");
    let reply = shop.request(&question, Duration::from_secs(5)).await?;
    println!("{}", String::from_utf8_lossy(reply.payload()));

    shop.disconnect().await?;
    warehouse.disconnect().await
}

async fn answer(warehouse: Client, mut questions: Messages) -> Result<()> {
    while let Some(question) = questions.recv().await? {
        let product = question.topic().split('/').nth(1).unwrap_or_default();
        let answer = format!("12 crates of {product}");
        warehouse.reply(&question, answer).await?;
    }
    Ok(())
}
