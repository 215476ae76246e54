//! JSON objects in a model's text.

use serde_json::{Map, Value};

pub type Object = Map<String, Value>;

/// The whole JSON objects in a text, without those that lie inside another.
pub fn objects_in(mut text: &str) -> impl Iterator<Item = Object> {
    std::iter::from_fn(move || {
        loop {
            text = &text[text.find('{')?..];
            let mut values = serde_json::Deserializer::from_str(text).into_iter();
            match values.next()? {
                Ok(object) => {
                    text = &text[values.byte_offset()..];
                    return Some(object);
                }
                // The reply was cut off within this object, or nests past all reason.
                Err(error) if error.is_eof() || error.to_string().starts_with("recursion limit") => return None,
                Err(_) => text = &text[1..],
            }
        }
    })
}
