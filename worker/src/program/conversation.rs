//! Answers one sample's requests.

use std::collections::HashMap;

use axum::http::StatusCode;
use axum::response::Response;
use rtin_core::meter::{Call, Stop};
use rtin_core::model::{Completion, Finish};
use rtin_core::program::ProgramRequest;
use rtin_core::text::excerpt;
use rtin_core::{Digest, limits};
use serde_json::{Value, json};

use super::Hosting;
use super::chat::{self, Asked, Header};
use super::endpoint::{IncomingRequest, json_reply, refusal};
use super::responses;
use crate::meter::CallOptions;

const MODELS_REMEMBERED: usize = 8;

pub struct Conversation<'a, 'row, 'start> {
    hosting: &'a Hosting<'a, 'row>,
    start: ProgramRequest<'start>,
    calls: u32,
    /// How often each request has been made. Seeds derive from this, since requests may come in any order.
    repeats: HashMap<Digest, u32>,
    pub state: SampleState,
}

/// What has happened so far that bears on how the sample ends.
#[derive(Default)]
pub struct SampleState {
    /// Why the latest call gave no reply.
    pub refusal: Option<Stop>,
    pub has_overflowed: bool,
    pub has_used_tools: bool,
    pub cut_off_replies: Vec<String>,
}

enum Trouble {
    /// What is wrong with the request.
    Malformed(String),
    Stopped(Stop),
}

impl From<String> for Trouble {
    fn from(problem: String) -> Self {
        Self::Malformed(problem)
    }
}

/// Not every runtime cuts its reply there.
fn cut_at_stop(completion: &mut Completion, stops: &[String]) {
    if let Some(end) = stops.iter().filter_map(|stop| completion.text.find(stop)).min() {
        completion.text.truncate(end);
        completion.finish = Finish::Stop;
    }
}

impl<'a, 'row, 'start> Conversation<'a, 'row, 'start> {
    pub fn new(hosting: &'a Hosting<'a, 'row>, start: ProgramRequest<'start>) -> Self {
        Self { hosting, start, calls: 0, repeats: HashMap::new(), state: SampleState::default() }
    }

    /// An error ends the row, whatever the program would do about it.
    pub async fn serve(&mut self, IncomingRequest { route, body, reply }: IncomingRequest) -> Result<(), Stop> {
        let body = String::from_utf8_lossy(&body);
        let response = match self.answer(&route, self.hosting.redactor.redact(&body).as_bytes()).await {
            Ok(response) => response,
            Err(Trouble::Malformed(problem)) => {
                self.hosting.remarks().refused_request = Some(excerpt(&problem, limits::NAME_CHARS));
                refusal(StatusCode::BAD_REQUEST, "invalid_request", &problem)
            }
            Err(Trouble::Stopped(stop)) => {
                let (status, code) = match &stop {
                    Stop::BudgetExceeded(_) => (StatusCode::PAYMENT_REQUIRED, "budget_exceeded"),
                    Stop::ContextOverflow(_) => (StatusCode::BAD_REQUEST, "context_length_exceeded"),
                    Stop::Unrunnable { code: "rejected", .. } => (StatusCode::BAD_REQUEST, "rejected"),
                    _ => return Err(stop),
                };
                self.state.has_overflowed |= matches!(stop, Stop::ContextOverflow(_));
                refusal(status, code, &self.state.refusal.insert(stop).to_string())
            }
        };
        let _ = reply.send(response);
        Ok(())
    }

    async fn answer(&mut self, route: &str, body: &[u8]) -> Result<Response, Trouble> {
        let parsed = || serde_json::from_slice::<Value>(body).map_err(|error| format!("the body is not JSON: {error}"));
        let header =
            Header { number: self.calls + 1, model: self.hosting.model, created: jiff::Timestamp::now().as_second() };
        match (route, &mut self.start.tools) {
            ("POST /v1/chat/completions", _) => {
                let asked = chat::read(&parsed()?)?;
                Ok(chat::reply(&asked, header, &self.complete(&asked, body).await?))
            }
            ("POST /v1/responses", _) => {
                let asked = chat::read(&responses::as_chat(parsed()?)?)?;
                Ok(responses::reply(&asked, header, &self.complete(&asked, body).await?))
            }
            ("POST /v1/tools/call", Some(tools)) => {
                let call = parsed()?;
                let name = call["name"].as_str().ok_or("`name` must be a tool's name".to_owned())?;
                self.state.has_used_tools = true;
                Ok(json_reply(tools.call(name.to_owned(), chat::arguments(&call["arguments"])).into()))
            }
            ("GET /v1/models", _) => {
                let model = json!({"id": header.model, "object": "model", "created": 0, "owned_by": "rtinctl"});
                Ok(json_reply(json!({"object": "list", "data": [model]})))
            }
            _ => {
                let served = "POST /v1/chat/completions, POST /v1/responses, GET /v1/models and, in the held-out suite, \
                              POST /v1/tools/call";
                Ok(refusal(StatusCode::NOT_FOUND, "not_found", &format!("a program can reach only {served}")))
            }
        }
    }

    /// Each of the `n` choices is a call of its own.
    async fn complete(&mut self, asked: &Asked, body: &[u8]) -> Result<Vec<Completion>, Trouble> {
        let meter = self.hosting.meter().map_err(Trouble::Stopped)?;
        if let Some(model) = asked.model.as_ref().filter(|model| *model != self.hosting.model) {
            let names = &mut self.hosting.remarks().ignored_models;
            names.extend((names.len() < MODELS_REMEMBERED).then(|| excerpt(model, limits::NAME_CHARS)));
        }
        let (request, mut completions) = (Digest::of(body), Vec::new());
        for choice in 0..asked.choices {
            let repeats = self.repeats.get(&request).copied().unwrap_or(0);
            let call = Call {
                role: "main",
                step: format!("call-{}", self.calls + 1),
                sample: self.start.sample,
                prompt: asked.prompt.clone(),
                without_catalog: None,
                schema: asked.schema.clone(),
                max_tokens: asked.max_tokens,
            };
            let seed_name = Some(format!("{request}/{}", if asked.is_seeded { choice } else { repeats }));
            let completed = meter.complete(call, CallOptions { seed_name, ..asked.options.clone() }).await;
            let mut completion = completed
                .map_err(|stop| match stop {
                    Stop::Unrunnable { code: "unbounded", message } => {
                        Stop::BudgetExceeded(format!("{message}, its `max_calls`"))
                    }
                    other => other,
                })
                .map_err(Trouble::Stopped)?;
            cut_at_stop(&mut completion, &asked.options.stop);
            if completion.finish == Finish::Length && !completion.text.trim().is_empty() {
                self.state.cut_off_replies.push(completion.text.trim().to_owned());
            }
            self.start.tools.iter_mut().for_each(|tools| tools.on_reply());
            completions.push(completion);
            self.repeats.insert(request, repeats + 1);
            (self.calls, self.state.refusal) = (self.calls + 1, None);
        }
        Ok(completions)
    }
}
