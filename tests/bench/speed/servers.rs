//! What a model's server sees: how full its slots are, and how much of each prompt it has met before.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::post;
use serde_json::{Value, json};

use crate::support::endpoint::{completion, serve};
use crate::support::studies::{echo_study, examples};
use crate::support::wait_until;
use crate::{Verdicts, timed};

const SLOTS: usize = 64;
const CALL: Duration = Duration::from_millis(200);
const WORKERS: usize = 4;
/// vLLM's block of 16 tokens, at four bytes each.
const BLOCK_BYTES: usize = 64;
/// 131,072 tokens: twice the study's context, and a fifth of its 30 catalogs.
const CACHE_BLOCKS: usize = 8192;

pub fn slots(verdicts: &mut Verdicts) {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&calls);
    let answer = move |_: String| async move {
        let began = Instant::now();
        tokio::time::sleep(CALL).await;
        log.lock().unwrap().push((began, Instant::now()));
        completion("Final answer: word0").1.to_string()
    };
    let (origin, _server) = serve(Router::new().route("/v1/chat/completions", post(answer)));
    let machine = echo_study(&origin, 1500);
    machine.edit("study.toml", "slots = 4", &format!("slots = {SLOTS}"));
    machine.edit("study.toml", r#"["C0"]"#, r#"["C0", "C2", "C3", "C4"]"#);
    assert_eq!(timed(machine.start("run study.toml --out out --json")).ended.json()["rows"]["completed"], 6000);

    let calls = calls.lock().unwrap();
    let window = calls.iter().map(|call| call.1).max().unwrap() - calls.iter().map(|call| call.0).min().unwrap();
    let busy =
        calls.iter().map(|(began, ended)| *ended - *began).sum::<Duration>().div_duration_f64(window * SLOTS as u32);
    verdicts.judge(
        busy >= 0.97,
        format!("slots busy: {:.1}% over {} calls in {window:.0?}; the reach is 97%", 100.0 * busy, calls.len()),
    );
}

/// Blocks of prompts by the hash of all before them. The one unused longest is dropped.
#[derive(Default)]
struct PrefixCache {
    last_use: HashMap<u64, u64>,
    by_use: BTreeMap<u64, u64>,
    clock: u64,
}

impl PrefixCache {
    fn blocks(prompt: &str) -> Vec<u64> {
        let mut hasher = DefaultHasher::new();
        let hash = |block: &[u8]| {
            block.hash(&mut hasher);
            hasher.finish()
        };
        prompt.as_bytes().chunks_exact(BLOCK_BYTES).map(hash).collect()
    }

    fn store(&mut self, blocks: &[u64]) {
        for block in blocks.iter().rev() {
            self.clock += 1;
            self.last_use.insert(*block, self.clock).map(|earlier| self.by_use.remove(&earlier));
            self.by_use.insert(self.clock, *block);
        }
        while self.by_use.len() > CACHE_BLOCKS {
            self.by_use.pop_first().map(|(_, block)| self.last_use.remove(&block));
        }
    }
}

/// It ends each episode at its first call, since later turns would only repeat that prompt. A prompt enters the cache
/// when its call ends.
fn caching_server() -> (String, tokio::runtime::Runtime) {
    let cache = Arc::new(Mutex::new(PrefixCache::default()));
    let answer = move |body: String| async move {
        let body: Value = serde_json::from_str(&body).unwrap();
        let prompt: String =
            body["messages"].as_array().unwrap().iter().map(|own| own["content"].as_str().unwrap()).collect();
        let blocks = PrefixCache::blocks(&prompt);
        let known = {
            let cache = cache.lock().unwrap();
            blocks.iter().take_while(|block| cache.last_use.contains_key(block)).count()
        };
        tokio::time::sleep(CALL).await;
        cache.lock().unwrap().store(&blocks);
        let mut reply = completion(r#"{"answer": "Done."}"#).1;
        reply["usage"]["prompt_tokens"] = (prompt.len() / 4).into();
        reply["usage"]["prompt_tokens_details"] = json!({"cached_tokens": known * BLOCK_BYTES / 4});
        reply.to_string()
    };
    serve(Router::new().route("/v1/chat/completions", post(answer)))
}

pub fn cache(verdicts: &mut Verdicts) {
    let mut machine = examples();
    let study = machine.read("heldout.toml");
    let study = study.split("[[hypothesis]]").next().unwrap().replace(r#", "SR-5", "SR-10", "SR-PROGRESSIVE""#, "");
    machine.write("study.toml", &study);
    let _coordinator = machine.start_coordinator("");
    let _workers = [(); WORKERS].map(|()| {
        let (origin, server) = caching_server();
        let name = origin.rsplit(':').next().unwrap();
        machine.write(&format!("{name}.toml"), study.replace("http://127.0.0.1:8000", &origin));
        (machine.start(&format!("worker --data {name} --name worker-{name} --config {name}.toml")), server)
    });
    wait_until("the workers", || machine.run("workers").stdout.matches("worker-").count() == WORKERS);
    timed(machine.start("submit study.toml --out out"));

    let rows = machine.rows("out");
    let full: Vec<_> = rows.iter().filter(|row| row["condition"] == "FULL").collect();
    let input = |row: &&Value| row["input_tokens_total"].as_f64().unwrap();
    let cached: f64 = full.iter().map(|row| input(row) * row["cache_hit_rate"].as_f64().unwrap()).sum();
    let share = cached / full.iter().map(input).sum::<f64>();
    verdicts.judge(
        share >= 0.9,
        format!("prompt tokens from cache: {:.1}% over {} rows of FULL; the reach is 90%", 100.0 * share, full.len()),
    );
}
