//! Downloads from a stand-in for the Hub.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{StatusCode, Uri};
use rtin_core::Digest;
use serde_json::json;

use crate::support::endpoint::serve;
use crate::support::machine::files_below;
use crate::support::studies::examples;

/// Runs the quickstart against a Hub that lists `listed` as config.json and serves `served`. Returns the paths asked
/// for, and the number of files cached.
fn run_against(listed: &'static str, served: &'static str, code: i32, message: &str) -> (Vec<String>, usize) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&asked);
    let file = |path: &str, text: &str| json!({"path": path, "oid": "", "lfs": {"oid": Digest::of(text).hex()}});
    let (origin, _server) = serve(Router::new().fallback(move |uri: Uri| async move {
        log.lock().unwrap().push(uri.path().to_owned());
        match uri.path() {
            path if path.contains("/revision/") => Ok(json!({"sha": "a".repeat(40)}).to_string()),
            path if path.contains("/tree/") => {
                Ok(json!([file("config.json", listed), file("model.safetensors", "weights")]).to_string())
            }
            path if path.ends_with("config.json") => Ok(served.to_owned()),
            _ => Err(StatusCode::NOT_FOUND),
        }
    }));
    let mut machine = examples();
    let cache = machine.path("cache");
    for (name, value) in [("HF_ENDPOINT", origin.as_str()), ("HF_HUB_OFFLINE", "0"), ("NO_PROXY", "127.0.0.1")] {
        machine.set_variable(name, value);
    }
    machine.set_variable("HF_HUB_CACHE", cache.to_str().unwrap());
    machine.run("run quickstart.toml --out out").exits(code).says(message);
    assert!(!machine.path("out").exists());
    let cached = files_below(&cache).keys().filter(|name| name.contains("/blobs/")).count();
    (asked.lock().unwrap().clone(), cached)
}

#[test]
fn a_damaged_download_is_tried_again_and_never_cached() {
    let (asked, cached) = run_against("{}", "{ }", 1, "config.json does not have the digest");
    assert!(asked.iter().filter(|path| path.ends_with("config.json")).count() > 1);
    assert_eq!(cached, 0);
}

#[test]
fn a_model_that_cannot_run_is_refused_before_its_weights_are_fetched() {
    let config = r#"{"model_type": "gpt2"}"#;
    let (asked, cached) = run_against(config, config, 2, "its type is \"gpt2\"");
    assert!(!asked.iter().any(|path| path.ends_with(".safetensors")));
    assert_eq!(cached, 1);
}
