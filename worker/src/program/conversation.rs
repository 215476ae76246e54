//! Answers one sample's requests, several at a time.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::http::StatusCode;
use axum::response::Response;
use futures_util::future::join_all;
use rtin_core::meter::{Call, Stop};
use rtin_core::model::{Completion, Finish};
use rtin_core::program::ProgramRequest;
use rtin_core::text::excerpt;
use rtin_core::{Digest, limits};
use serde_json::{Value, json};

use super::chat::{self, Asked, Header};
use super::endpoint::{IncomingRequest, json_reply, refusal};
use super::{Hosting, messages, responses};
use crate::meter::CallOptions;

const MODELS_REMEMBERED: usize = 8;

pub struct Conversation<'a, 'row, 'start> {
    hosting: &'a Hosting<'a, 'row>,
    shared: Mutex<Shared<'start>>,
}

struct Shared<'start> {
    start: ProgramRequest<'start>,
    calls: u32,
    /// How often each request has been made. Seeds derive from this, since requests may come in any order.
    repeats: HashMap<Digest, u32>,
    /// By the tool call's id. A program does not send them back itself.
    echoes: HashMap<String, Arc<Value>>,
    state: SampleState,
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

type Spelling = fn(&Asked, Header<'_>, &[Completion]) -> Response;

impl<'a, 'row, 'start> Conversation<'a, 'row, 'start> {
    pub fn new(hosting: &'a Hosting<'a, 'row>, start: ProgramRequest<'start>) -> Self {
        let (calls, repeats, echoes, state) = Default::default();
        Self { hosting, shared: Mutex::new(Shared { start, calls, repeats, echoes, state }) }
    }

    fn shared(&self) -> MutexGuard<'_, Shared<'start>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take_state(&self) -> SampleState {
        std::mem::take(&mut self.shared().state)
    }

    /// An error ends the row, whatever the program would do about it.
    pub async fn serve(&self, IncomingRequest { route, body, reply, .. }: IncomingRequest) -> Result<(), Stop> {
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
                let state = &mut self.shared().state;
                state.has_overflowed |= matches!(stop, Stop::ContextOverflow(_));
                refusal(status, code, &state.refusal.insert(stop).to_string())
            }
        };
        let _ = reply.send(response);
        Ok(())
    }

    /// `None` where the task has no tools to call.
    fn call_tool(&self, call: &Value) -> Option<Result<Response, Trouble>> {
        let Shared { start, state, .. } = &mut *self.shared();
        let tools = start.tools.as_mut()?;
        let Some(name) = call["name"].as_str() else {
            return Some(Err("`name` must be a tool's name".to_owned().into()));
        };
        state.has_used_tools = true;
        Some(Ok(json_reply(tools.call(name.to_owned(), chat::arguments(&call["arguments"])).into())))
    }

    async fn answer(&self, route: &str, body: &[u8]) -> Result<Response, Trouble> {
        let parsed = || serde_json::from_slice::<Value>(body).map_err(|error| format!("the body is not JSON: {error}"));
        let (as_chat, spelling): (Value, Spelling) = match route {
            "POST /v1/chat/completions" => (parsed()?, chat::reply),
            "POST /v1/responses" => (responses::as_chat(parsed()?)?, responses::reply),
            "POST /v1/messages" => (messages::as_chat(parsed()?), messages::reply),
            "POST /v1/tools/call" if let Some(answer) = self.call_tool(&parsed()?) => return answer,
            "GET /v1/models" => {
                let model = json!({"id": self.hosting.model, "object": "model", "created": 0, "owned_by": "rtinctl"});
                return Ok(json_reply(json!({"object": "list", "data": [model]})));
            }
            _ => {
                let served = "POST /v1/chat/completions, /v1/responses and /v1/messages, GET /v1/models and, in the held-out suite, POST /v1/tools/call";
                return Ok(refusal(StatusCode::NOT_FOUND, "not_found", &format!("a program can reach only {served}")));
            }
        };
        let (mut asked, request) = (chat::read(&as_chat)?, Digest::of(body));
        let (number, repeats) = self.begin(&mut asked, request);
        // Each of the `n` choices is a call of its own.
        let choices = (0..asked.choices)
            .map(|choice| self.complete(&asked, number + choice, format!("{request}/{}", repeats + choice)));
        let completions =
            join_all(choices).await.into_iter().collect::<Result<Vec<_>, _>>().map_err(Trouble::Stopped)?;
        Ok(spelling(
            &asked,
            Header { number, model: self.hosting.model, created: jiff::Timestamp::now().as_second() },
            &completions,
        ))
    }

    /// Returns the number of the request's first call, and how many of its seeds have been used.
    fn begin(&self, asked: &mut Asked, request: Digest) -> (u32, u32) {
        let mut remarks = self.hosting.remarks();
        if let Some(model) = asked
            .model
            .as_ref()
            .filter(|model| *model != self.hosting.model && remarks.ignored_models.len() < MODELS_REMEMBERED)
        {
            remarks.ignored_models.insert(excerpt(model, limits::NAME_CHARS));
        }
        remarks.ignored_keys.extend(&asked.ignored_keys);
        let Shared { calls, repeats, echoes, .. } = &mut *self.shared();
        for call in asked.prompt.messages.iter_mut().filter_map(|message| message.tool_call.as_mut()) {
            call.echo = echoes.get(&call.id).cloned();
        }
        let (first, repeats) = (*calls + 1, repeats.entry(request).or_default());
        let used = if asked.is_seeded { 0 } else { *repeats };
        (*calls, *repeats) = (*calls + asked.choices, *repeats + asked.choices);
        (first, used)
    }

    async fn complete(&self, asked: &Asked, number: u32, seed_name: String) -> Result<Completion, Stop> {
        let (step, sample) = (format!("call-{number}"), self.shared().start.sample);
        let call = Call {
            role: "main",
            step,
            sample,
            prompt: asked.prompt.clone(),
            without_catalog: None,
            schema: asked.schema.clone(),
            max_tokens: asked.max_tokens,
        };
        let mut completion = match self
            .hosting
            .meter()?
            .complete(call, CallOptions { seed_name: Some(seed_name), ..asked.options.clone() })
            .await
        {
            Err(Stop::Unrunnable { code: "unbounded", message }) => {
                return Err(Stop::BudgetExceeded(format!("{message}, its `max_calls`")));
            }
            completed => completed?,
        };
        completion.cut_at(&asked.options.stop);
        let Shared { start, echoes, state, .. } = &mut *self.shared();
        if completion.finish == Finish::Length && !completion.text.trim().is_empty() {
            state.cut_off_replies.push(completion.text.trim().to_owned());
        }
        start.tools.iter_mut().for_each(|tools| tools.on_reply());
        echoes.extend(completion.tool_calls.iter().filter_map(|call| Some((call.id.clone(), call.echo.clone()?))));
        state.refusal = None;
        Ok(completion)
    }
}
