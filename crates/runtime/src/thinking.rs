/// Parts a reply from the reasoning that it opens with, so that reasoning is never scored. Some chat templates write
/// the opening tag themselves, and the reply then has only the closing one.
pub fn split(text: &str) -> (String, Option<String>) {
    let parts = match text.trim_start().strip_prefix("<think>") {
        Some(rest) => rest.split_once("</think>").or(Some((rest, ""))),
        None => text.split_once("</think>").filter(|(before, _)| !before.contains("<think>")),
    };
    match parts {
        Some((reasoning, reply)) => (reply.trim_start().to_owned(), Some(reasoning.trim().to_owned())),
        None => (text.to_owned(), None),
    }
}
