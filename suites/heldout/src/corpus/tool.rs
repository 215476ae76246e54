//! One endpoint of a catalog.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// Keywords of an input's schema that are for the harness, not the model.
pub(super) const UNIT: &str = "x-unit";
pub(super) const FREE_TEXT: &str = "x-free-text";
const NEW: &str = "x-new";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Read,
    Write,
    Destructive,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    #[serde(alias = "name")]
    pub route: String,
    /// `None` when nobody has said. Such a tool counts as changing state.
    pub effect: Option<Effect>,
    #[serde(default)]
    pub description: String,
    /// A JSON Schema of an object.
    #[serde(default = "no_parameters")]
    pub parameters: Value,
    /// A JSON Schema.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub output: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub world: Option<String>,
    /// What a person who needs the tool might type. Only the retriever reads them, never an agent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub example_requests: Vec<String>,
}

fn no_parameters() -> Value {
    json!({"type": "object", "properties": {}})
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

impl Tool {
    pub fn changes_state(&self) -> bool {
        self.effect != Some(Effect::Read)
    }

    pub fn inputs(&self) -> impl Iterator<Item = (&String, &Value)> {
        properties(&self.parameters)
    }

    /// Null when the tool has no such input.
    pub fn input(&self, name: &str) -> &Value {
        &self.parameters["properties"][name]
    }

    pub fn required(&self) -> impl Iterator<Item = &str> {
        self.parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    pub fn requires(&self, name: &str) -> bool {
        self.required().any(|required| required == name)
    }

    pub fn is_free_text(&self, name: &str) -> bool {
        self.input(name)[FREE_TEXT] == true
    }

    pub fn unit(&self, name: &str) -> Option<&str> {
        self.input(name)[UNIT].as_str()
    }

    /// Whether the input names something that the call brings about. `None` when its schema does not say.
    pub fn is_marked_new(&self, name: &str) -> Option<bool> {
        self.input(name)[NEW].as_bool()
    }

    /// The name of every field of the output, however deep, each once.
    pub fn output_fields(&self) -> Vec<&str> {
        let (mut names, mut schemas) = (Vec::new(), std::collections::VecDeque::from([&self.output]));
        while let Some(schema) = schemas.pop_front() {
            schemas.extend(schema.get("items"));
            for (name, inner) in properties(schema) {
                if !names.contains(&name.as_str()) {
                    names.push(name.as_str());
                }
                schemas.push_back(inner);
            }
        }
        names
    }

    /// The parameters as a model or a decoder is given them.
    pub fn public_parameters(&self) -> Value {
        let mut parameters = self.parameters.clone();
        let inputs =
            parameters.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut);
        for input in inputs.filter_map(Value::as_object_mut) {
            input.retain(|keyword, _| ![UNIT, FREE_TEXT, NEW].contains(&keyword.as_str()));
        }
        parameters
    }
}

impl Tool {
    /// Removes the keywords that keep `parameters` from being a JSON Schema, and returns their JSON Pointers.
    pub fn drop_unusable_keywords(&mut self) -> Vec<String> {
        let mut dropped = Vec::new();
        while let Err(error) = jsonschema::options().should_validate_formats(false).build(&self.parameters) {
            let pointer = error.instance_path().to_string();
            let holder =
                pointer.rsplit_once('/').and_then(|(holder, key)| Some((self.parameters.pointer_mut(holder)?, key)));
            let Some(_) = holder.and_then(|(holder, key)| holder.as_object_mut()?.shift_remove(key)) else { break };
            dropped.push(pointer);
        }
        dropped
    }
}
