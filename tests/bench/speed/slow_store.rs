//! One coordinator with the rows of 5,000 simulated GPUs, on etcd and a bucket that takes 50 ms a write.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{Method, StatusCode, Uri};
use axum::response::IntoResponse;

use crate::Verdicts;
use crate::scale::{original, planned};
use crate::simulated::work;
use crate::support::endpoint::serve;
use crate::support::services::{Coordinators, Server, ended_rows, s3_variables};
use crate::support::wait_until;

const GPUS: usize = 5000;
const GPUS_A_WORKER: usize = 8;
const ROWS_A_GPU_SECOND: f64 = 1.0;
const WRITE: Duration = Duration::from_millis(50);
const MEASURED: Duration = Duration::from_secs(20);

/// As much of S3 as a new cluster uses. It lists nothing, so it can serve no second start.
fn bucket() -> Router {
    let objects = Arc::new(std::sync::Mutex::new(std::collections::BTreeMap::<String, Bytes>::new()));
    let answer = move |method: Method, uri: Uri, body: Bytes| async move {
        let headers = [("etag", "\"1\""), ("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT")];
        if method == Method::PUT {
            tokio::time::sleep(WRITE).await;
            objects.lock().unwrap().insert(uri.path().to_owned(), body);
            return headers.into_response();
        }
        match objects.lock().unwrap().get(uri.path()) {
            _ if uri.query().is_some_and(|query| query.contains("list-type")) => {
                "<ListBucketResult></ListBucketResult>".into_response()
            }
            Some(bytes) => (headers, bytes.clone()).into_response(),
            None => StatusCode::NOT_FOUND.into_response(),
        }
    };
    Router::new().fallback(answer).layer(DefaultBodyLimit::disable())
}

/// The time that all cores have spent idle, and in all.
fn core_ticks() -> [f64; 2] {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let ticks = Vec::from_iter(stat.split_whitespace().skip(1).take(8).map(|ticks| ticks.parse::<f64>().unwrap()));
    [ticks[3] + ticks[4], ticks.iter().sum()]
}

pub fn measure(verdicts: &mut Verdicts) {
    let (original, (mut machine, layout), (origin, _bucket)) = (original(), planned(400_000), serve(bucket()));
    s3_variables(&origin).iter().for_each(|(name, value)| machine.set_variable(name, value));
    let etcd = Server::etcd(&machine, false);
    let coordinators =
        Coordinators::start(&mut machine, 1, &format!("--etcd {} --objects s3://ledger/speed", etcd.url));
    wait_until("a leader", || machine.run("workers").stdout.contains("slots"));
    let (runtime, pace) = (
        tokio::runtime::Runtime::new().unwrap(),
        Duration::from_secs_f64(1.0 / (ROWS_A_GPU_SECOND * GPUS_A_WORKER as f64)),
    );
    for number in 0..GPUS / GPUS_A_WORKER {
        runtime.spawn(work(
            number,
            coordinators.addresses[0].clone(),
            Arc::clone(&original),
            Arc::clone(&layout),
            pace,
        ));
    }
    wait_until("the workers", || machine.run("workers").stdout.matches("worker-").count() == GPUS / GPUS_A_WORKER);
    machine.ok("submit study.toml");
    wait_until("every worker to have its tasks", || ended_rows(&machine) > 80_000);

    let (before, began, ticks) = (ended_rows(&machine), Instant::now(), core_ticks());
    std::thread::sleep(MEASURED);
    let rate = (ended_rows(&machine) - before) as f64 / began.elapsed().as_secs_f64();
    let (gpus, busy) = (rate / ROWS_A_GPU_SECOND, 1.0 - (core_ticks()[0] - ticks[0]) / (core_ticks()[1] - ticks[1]));
    verdicts.judge(
        gpus >= 0.98 * GPUS as f64 || busy >= 0.9,
        format!(
            "a store at 50 ms a write: the rows of {gpus:.0} of {GPUS} GPUs, with the cores {:.0}% busy",
            100.0 * busy
        ),
    );
}
