//! A reply that must be one JSON object of a given form.

use rtin_core::text::excerpt;
use serde_json::{Map, Value};

use crate::reading::marker::json_object;

/// The key by which a reply asks to be shown something. It is no part of the object.
pub const FETCH: &str = "fetch";

pub struct PacketSchema {
    pub schema: Map<String, Value>,
    validator: jsonschema::Validator,
}

impl PacketSchema {
    pub fn parse(text: &str) -> Result<Self, String> {
        let schema: Map<String, Value> = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let validator = jsonschema::validator_for(&schema.clone().into()).map_err(|error| error.to_string())?;
        Ok(Self { schema, validator })
    }

    /// The reply's object, or what is wrong with it in words for the model.
    pub fn read(&self, reply: &str) -> Result<Map<String, Value>, String> {
        let required = self.schema.get("required").and_then(|keys| keys.get(0)).and_then(Value::as_str);
        let likely = json_object(reply, |object| required.is_none_or(|key| object.contains_key(key)));
        let mut object = likely.or_else(|| json_object(reply, |_| true)).ok_or("it is not one whole JSON object.")?;
        object.shift_remove(FETCH);
        match self.validator.validate(&object.clone().into()) {
            Ok(()) => Ok(object),
            Err(error) => Err(format!("at \"{}\", {}", error.instance_path(), excerpt(&error.to_string(), 300))),
        }
    }

    pub fn as_written(&self) -> Value {
        self.schema.clone().into()
    }
}
