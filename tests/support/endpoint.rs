//! A chat endpoint on loopback, which records its calls and can hold them. It answers a worker's first probe unseen.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use rtin_core::Digest;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::watch;

pub const PROMPT_TOKENS: u64 = 200;
pub const COMPLETION_TOKENS: u64 = 10;

#[derive(Clone)]
pub struct Call {
    /// Counts from 0.
    pub number: usize,
    pub body: Value,
    pub authorization: Option<String>,
    pub peer: SocketAddr,
}

impl Call {
    /// The word that a task of `studies::echo_tasks` asks for, which is also its id.
    pub fn word(&self) -> String {
        // A worker's probe asks for none.
        let asked = self.prompt().split_once("Repeat ").map_or("word1000000", |(_, rest)| rest);
        asked.split('.').next().unwrap().to_owned()
    }

    /// The number in that word.
    pub fn task(&self) -> usize {
        self.word().trim_start_matches("word").parse().unwrap()
    }

    /// The last message.
    pub fn prompt(&self) -> &str {
        self.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
    }

    /// Whether it is C1's.
    pub fn plans(&self) -> bool {
        self.prompt().contains("Write a short plan")
    }

    /// A number from 0 up to 1, drawn from the request's seed and prompt.
    pub fn chance(&self) -> f64 {
        let drawn = Digest::of_parts([self.body["seed"].to_string().as_str(), self.prompt()]).seed();
        (drawn >> 11) as f64 / (1_u64 << 53) as f64
    }
}

pub type Reply = (u16, Value);

pub fn completion(text: &str) -> Reply {
    let choice = json!({"message": {"role": "assistant", "content": text}, "finish_reason": "stop"});
    (
        200,
        json!({"choices": [choice], "usage": {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": COMPLETION_TOKENS}}),
    )
}

pub fn refusal(status: u16, message: &str) -> Reply {
    (status, json!({"error": {"message": message}}))
}

pub fn echo(call: &Call) -> Reply {
    completion(&format!("Final answer: {}", call.word()))
}

pub fn echo_if(call: &Call, is_right: bool) -> Reply {
    if is_right { echo(call) } else { completion("Final answer: something else") }
}

/// A reply that `max_tokens` ended before its answer.
pub fn cut_off() -> Reply {
    let (status, mut reply) = completion("Let me think about");
    reply["choices"][0]["finish_reason"] = "length".into();
    (status, reply)
}

/// The same reply, with this field of its body changed.
pub fn with_field((status, mut reply): Reply, path: &[&str], value: impl Into<Value>) -> Reply {
    *path.iter().fold(&mut reply, |part, name| &mut part[*name]) = value.into();
    (status, reply)
}

/// Serves on a free port until the runtime is dropped. Returns the server's origin.
pub fn serve(router: Router) -> (String, Runtime) {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>()).into_future());
    (origin, runtime)
}

/// Makes an [`Endpoint`] give every call one refusal, until it is cleared.
#[derive(Clone, Default)]
pub struct Outage(Arc<Mutex<Option<u16>>>);

impl Outage {
    pub fn set(&self, status: Option<u16>) {
        *self.0.lock().unwrap() = status;
    }

    pub fn or(&self, reply: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Endpoint {
        let outage = self.clone();
        Endpoint::start(move |call| {
            let status = *outage.0.lock().unwrap();
            status.map_or_else(|| reply(call), |status| refusal(status, "out of order"))
        })
    }
}

#[derive(Clone, Copy, Default)]
struct Manner {
    delay: Duration,
    forgets_calls: bool,
}

pub struct Endpoint {
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
    first_held: watch::Sender<usize>,
    manner: Arc<Mutex<Manner>>,
    _runtime: Runtime,
}

impl Endpoint {
    pub fn start(reply: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Self {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let (first_held, mut gate) = watch::channel(usize::MAX);
        let manner = Arc::new(Mutex::new(Manner::default()));
        let (log, reply, shared_manner) = (Arc::clone(&calls), Arc::new(reply), Arc::clone(&manner));
        let handler = move |ConnectInfo(peer), headers: HeaderMap, body: String| async move {
            let authorization = headers.get("authorization").map(|value| value.to_str().unwrap().to_owned());
            if body.contains("rtinctl's probe") {
                return (StatusCode::OK, completion("{\"ok\": true}").1.to_string());
            }
            let manner = *shared_manner.lock().unwrap();
            let call = {
                let mut log = log.lock().unwrap();
                let call = Call { number: log.len(), body: serde_json::from_str(&body).unwrap(), authorization, peer };
                log.extend((!manner.forgets_calls).then(|| call.clone()));
                call
            };
            let _ = gate.wait_for(|first_held| call.number < *first_held).await;
            if !manner.delay.is_zero() {
                tokio::time::sleep(manner.delay).await;
            }
            let (status, body) = reply(&call);
            (StatusCode::from_u16(status).unwrap(), body.to_string())
        };
        let (origin, runtime) = serve(Router::new().route("/v1/chat/completions", post(handler)));
        Self { url: format!("{origin}/v1"), calls, first_held, manner, _runtime: runtime }
    }

    /// Each call takes this long.
    pub fn taking(self, delay: Duration) -> Self {
        self.manner.lock().unwrap().delay = delay;
        self
    }

    /// It records no calls, for a long run.
    pub fn forgetful(self) -> Self {
        self.manner.lock().unwrap().forgets_calls = true;
        self
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    /// Answers this many further calls, and holds those that follow.
    pub fn hold_after(&self, calls: usize) {
        self.first_held.send_replace(self.calls().len() + calls);
    }

    pub fn held(&self) -> usize {
        self.calls().len().saturating_sub(*self.first_held.borrow())
    }

    pub fn release(&self) {
        self.first_held.send_replace(usize::MAX);
    }
}
