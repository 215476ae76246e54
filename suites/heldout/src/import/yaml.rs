//! YAML as JSON. A whole number past 64 bits becomes a float, as it does in a JSON file.

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

pub fn parse(text: &str) -> Result<Value, serde_saphyr::Error> {
    // OpenAPI uses YAML 1.2, in which `on`, `no` and `y` are text.
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { strict_booleans: true }).map(|Node(value)| value)
}

struct Node(Value);

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue).map(Self)
    }
}

struct AnyValue;

macro_rules! scalars {
($($visit:ident: $given:ty => $kept:ty),+) => {
$(fn $visit<E>(self, value: $given) -> Result<Value, E> { Ok((value as $kept).into()) })+
};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a value that JSON can hold")
    }

    scalars!(visit_bool: bool => bool, visit_i64: i64 => i64, visit_u64: u64 => u64, visit_f64: f64 => f64);
    scalars!(visit_i128: i128 => f64, visit_u128: u128 => f64, visit_str: &str => &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(Node(item)) = items.next_element()? {
            list.push(item);
        }
        Ok(list.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some((key, Node(value))) = entries.next_entry::<String, _>()? {
            object.insert(key, value);
        }
        Ok(object.into())
    }
}
