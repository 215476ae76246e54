//! The form in which one server takes requests.

use std::collections::{BTreeMap, BTreeSet};

use rtin_core::model::{Completion, Finish, Request};
use rtin_core::pin::{REFUSED, REQUEST_FORM, SCHEMA_FORM, lacks};
use rtin_core::study::{Api, ModelTable, SchemaForm, Service, TokenLimitKey};
use serde_json::{Map, Value, json};

use super::{messages, responses, strict, wire};

const SAMPLING_KEYS: [&str; 4] = ["temperature", "top_p", "top_k", "seed"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dialect {
    pub api: Api,
    /// Send `max_completion_tokens` in place of `max_tokens`.
    pub has_completion_limit: bool,
    /// Send `random_seed` in place of `seed`.
    pub has_random_seed: bool,
    /// Keys that are left out, by their names in a chat request.
    pub unsent: BTreeSet<&'static str>,
    pub schemas: SchemaForm,
    /// The table's `body`.
    pub more: Map<String, Value>,
}

fn merge(body: &mut Value, more: &Map<String, Value>) {
    for (key, value) in more {
        match value {
            Value::Object(inner) if body[key].is_object() => merge(&mut body[key], inner),
            _ => body[key] = value.clone(),
        }
    }
}

impl Dialect {
    /// What the table and its service's rules say, before any probe.
    pub fn presumed(table: &ModelTable, api: Api) -> Self {
        let (runtime, service) = (&table.runtime, Service::of(table));
        let (more, mut unsent) = (runtime.body.clone().unwrap_or_default(), BTreeSet::new());
        if let Some(service) = service {
            let thinks = more.get("thinking").is_none_or(|thinking| thinking["type"] != "disabled");
            unsent.extend(service.ignores.iter().chain(service.ignores_while_thinking.iter().filter(|_| thinks)));
        }
        unsent.extend(SAMPLING_KEYS.into_iter().filter(|_| runtime.send_sampling == Some(false)));
        let (lacking, schemas): (&[_], _) = match api {
            Api::Chat => (&[], service.map_or(SchemaForm::AsWritten, |service| service.schemas)),
            Api::Responses => (&["seed", "top_k", "stop"], SchemaForm::Strict),
            Api::Messages => (&["seed"], SchemaForm::StrictObjects),
        };
        unsent.extend(lacking);
        let has_completion_limit = runtime.token_limit_key == Some(TokenLimitKey::MaxCompletionTokens);
        Self { api, has_completion_limit, has_random_seed: false, unsent, schemas, more }
    }

    /// The schema as a strict mode is sent it, if it is.
    pub fn strict_schema(&self, schema: &Value) -> Option<Value> {
        self.binds_strictly(schema).then(|| strict::schema_for(schema))
    }

    fn binds_strictly(&self, schema: &Value) -> bool {
        self.schemas == SchemaForm::Strict
            || (self.schemas == SchemaForm::StrictObjects && schema["properties"].is_object())
    }

    /// A chat request's `response_format`.
    pub fn response_format(&self, request: &Request) -> Option<Value> {
        let schema = request.schema.as_deref()?;
        match (self.strict_schema(schema), self.schemas) {
            (Some(schema), _) => {
                Some(json!({"type": "json_schema", "json_schema": {"name": "reply", "strict": true, "schema": schema}}))
            }
            // This form is refused unless the prompt speaks of JSON.
            (_, SchemaForm::JsonObject) => request
                .prompt
                .parts()
                .any(|part| part.to_lowercase().contains("json"))
                .then(|| json!({"type": "json_object"})),
            (_, SchemaForm::StrictObjects) => None,
            _ => Some(wire::schema_as_written(schema)),
        }
    }

    /// Sets those of the request's sampling keys that are sent. One left out comes from the model's own configuration.
    pub fn add_sampling(&self, body: &mut Value, request: &Request) {
        let values = [
            Some(request.temperature.into()),
            Some(request.settings.top_p.unwrap_or(1.0).into()),
            request.settings.top_k.map(Into::into),
            Some(request.seed.into()),
        ];
        for (key, value) in
            SAMPLING_KEYS.into_iter().zip::<[Option<Value>; 4]>(values).filter(|(key, _)| !self.unsent.contains(key))
        {
            value.into_iter().for_each(|value| {
                body[if key == "seed" && self.has_random_seed { "random_seed" } else { key }] = value
            });
        }
    }

    /// Those of the request's stops that are sent. Some services refuse one that is only white space.
    pub fn stops(&self, request: &Request) -> Option<Value> {
        let is_sent =
            |stop: &&String| !self.unsent.contains("stop") && (self.api == Api::Chat || !stop.trim().is_empty());
        Some(Vec::from_iter(request.stop.iter().filter(is_sent)))
            .filter(|stops| !stops.is_empty())
            .map(|stops| json!(stops))
    }

    pub fn body(&self, model: &str, request: &Request) -> Value {
        let mut body = match self.api {
            Api::Chat => wire::request_body(model, request, self),
            Api::Responses => responses::request_body(model, request, self),
            Api::Messages => messages::request_body(model, request, self),
        };
        merge(&mut body, &self.more);
        body
    }

    /// Makes the reply what the request asked for, where it had to be sent in another form.
    pub fn finish(&self, request: &Request, reply: &mut Completion) {
        if let Some(restored) = request
            .schema
            .as_deref()
            .filter(|schema| self.binds_strictly(schema))
            .and_then(|schema| strict::reply_for(&reply.text, schema))
        {
            reply.text = restored;
        }
        reply.cut_at(&request.stop);
        let was_allowed_more = self.api == Api::Responses && request.max_tokens < responses::FEWEST_OUTPUT_TOKENS;
        if was_allowed_more && reply.usage.is_none_or(|usage| usage.output_tokens > request.max_tokens.into()) {
            (reply.text, reply.tool_calls, reply.finish) = (String::new(), Vec::new(), Finish::Length);
        }
    }

    /// For the pin: what can change a reply.
    pub fn settings(&self, table: &ModelTable) -> BTreeMap<String, String> {
        let unsent = Vec::from_iter(SAMPLING_KEYS.into_iter().filter(|key| self.unsent.contains(key)));
        let is_by_choice = table.runtime.send_sampling == Some(false);
        let settings = [
            (lacks::SAMPLING, self.unsent.contains("temperature").then(|| "the server's own".to_owned())),
            (lacks::NOT_SENT, (!unsent.is_empty() && !is_by_choice).then(|| unsent.join(", "))),
            ("body", (!self.more.is_empty()).then(|| json!(self.more).to_string())),
        ];
        settings.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }

    /// For the pin: what a probe found.
    pub fn forms(&self) -> [(String, String); 2] {
        let schemas = match self.schemas {
            SchemaForm::AsWritten => "as written",
            SchemaForm::Strict => "strict",
            SchemaForm::StrictObjects => "strict, and none for a choice among forms",
            SchemaForm::JsonObject => "any JSON object",
            SchemaForm::Refused => REFUSED,
        };
        [
            (format!("{REQUEST_FORM}api"), format!("{:?}", self.api).to_lowercase()),
            (SCHEMA_FORM.to_owned(), schemas.to_owned()),
        ]
    }
}
