//! Parts a reply from its reasoning, which is charged and never scored.

/// The tags that models are trained to put around their reasoning.
pub const MODEL_TAGS: [(&str, &str); 7] = [
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),
];

/// The reasoning that the text opens with, and the rest. Some chat templates write the opening tag themselves, and the
/// reply then has only the closing one.
fn opening_block<'a>(text: &'a str, (open, close): (&str, &str)) -> Option<(&'a str, &'a str)> {
    match text.trim_start().strip_prefix(open) {
        Some(rest) => rest.split_once(close).or(Some((rest, ""))),
        None => text.split_once(close).filter(|(before, _)| !before.contains(open)),
    }
}

/// The reply, and the reasoning that came before it.
pub fn split(mut text: &str) -> (String, Option<String>) {
    let mut blocks = Vec::new();
    if let Some(tags) = MODEL_TAGS.into_iter().find(|tags| opening_block(text, *tags).is_some()) {
        while let Some((reasoning, rest)) = opening_block(text, tags) {
            blocks.push(reasoning.trim());
            text = rest.trim_start();
        }
    }
    (text.to_owned(), (!blocks.is_empty()).then(|| blocks.join("\n")))
}
