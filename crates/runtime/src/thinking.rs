/// Parts a reply from the `<think>` block that it opens with, so that reasoning is never scored.
pub fn split(text: &str) -> (String, Option<String>) {
    let Some(rest) = text.trim_start().strip_prefix("<think>") else { return (text.to_owned(), None) };
    let (reasoning, reply) = rest.split_once("</think>").unwrap_or((rest, ""));
    (reply.trim_start().to_owned(), Some(reasoning.trim().to_owned()))
}
