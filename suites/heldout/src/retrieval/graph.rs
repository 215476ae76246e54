//! What each tool needs and gives, and so which tool can supply another's input.

use std::collections::{BTreeSet, HashMap};

use super::identifiers::{Form, Forms, forms_of_input};
use crate::corpus::{Catalog, Effect, Tool};

/// A required input that names a thing.
pub struct Need {
    pub name: String,
    /// With none, nobody can tell whether a query gives it.
    pub forms: Forms,
    /// As opposed to a name or a code that people know by heart.
    pub is_identifier: bool,
}

pub struct Node {
    pub needs: Vec<Need>,
    /// The forms of all its inputs.
    pub takes: Forms,
    pub gives: BTreeSet<String>,
    pub needs_quantity: bool,
    /// False when its effect is unknown.
    pub writes: bool,
    pub world: Option<String>,
}

pub struct Graph {
    /// In the catalog's order.
    pub nodes: Vec<Node>,
    producers: HashMap<String, Vec<usize>>,
}

/// `order_id` and `orderId` are one name.
pub fn plain(name: &str) -> String {
    name.replace(['_', '-'], "").to_lowercase()
}

fn node(tool: &Tool) -> Node {
    let (mut needs, mut needs_quantity) = (Vec::new(), false);
    for name in tool.required() {
        let schema = tool.input(name);
        let forms = forms_of_input(name, schema);
        let is_identifier = forms.iter().any(Form::is_prefix) || plain(name).ends_with("id");
        let is_constrained = schema.get("enum").is_some() || schema.get("pattern").is_some();
        let is_name = schema["type"] == "string" && !is_constrained && !tool.is_free_text(name);
        if is_identifier || is_name || plain(name).ends_with("number") {
            needs.push(Need { name: plain(name), forms, is_identifier });
        } else if schema["type"] == "integer" || schema["type"] == "number" {
            needs_quantity = true;
        }
    }
    let mut gives: BTreeSet<_> = tool.output_fields().into_iter().map(plain).collect();
    // A tool that hands back its own input has not produced it.
    for need in &needs {
        gives.remove(&need.name);
    }
    Node {
        needs,
        takes: tool.inputs().flat_map(|(name, schema)| forms_of_input(name, schema)).collect(),
        gives,
        needs_quantity,
        writes: matches!(tool.effect, Some(Effect::Write | Effect::Destructive)),
        world: tool.world.clone(),
    }
}

impl Graph {
    pub fn new(catalog: &Catalog) -> Self {
        let nodes: Vec<_> = catalog.tools().iter().map(node).collect();
        let mut producers = HashMap::<_, Vec<_>>::new();
        for (position, node) in nodes.iter().enumerate() {
            for field in &node.gives {
                producers.entry(field.clone()).or_default().push(position);
            }
        }
        Self { nodes, producers }
    }

    /// Their positions in the catalog.
    pub fn producers(&self, need: &Need) -> &[usize] {
        self.producers.get(&need.name).map_or(&[], Vec::as_slice)
    }
}
