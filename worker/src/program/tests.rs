use rtin_core::model::Speaker;
use serde_json::{Value, json};

use super::{chat, responses};

fn with(more: Value) -> Result<chat::Asked, String> {
    let mut body = json!({"model": "any", "messages": [{"role": "user", "content": "Hi"}]});
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    chat::read(&body)
}

#[test]
fn a_key_that_would_change_the_reply_is_heeded_or_refused() {
    let asked = with(json!({"stop": "\n", "n": 3, "logprobs": false, "presence_penalty": 0.0, "user": "me"})).unwrap();
    assert_eq!((asked.options.stop, asked.choices), (vec!["\n".to_owned()], 3));
    assert_eq!(with(json!({"reasoning_effort": "high"})).unwrap().ignored_keys, ["reasoning_effort"]);
    let refused = [
        (json!({"presence_penalty": 0.5}), "`presence_penalty` is not supported"),
        (json!({"think": false}), "`think` is not supported"),
        (json!({"max_tokens": 0}), "`max_tokens` must be"),
        (json!({"temperature": "1"}), "`temperature` must be"),
        (json!({"messages": []}), "at least one"),
        (json!({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}), "only text"),
        (json!({"messages": [{"role": "tool", "tool_call_id": "a", "content": "1"}]}), "`tool_call_id`"),
        (json!({"tools": [{"type": "web_search"}]}), "must be a function"),
    ];
    for (more, problem) in refused {
        assert!(with(more.clone()).err().unwrap().contains(problem), "{more}");
    }
}

#[test]
fn each_of_several_tool_calls_stands_before_its_result_in_either_api() {
    let call = |id| json!({"id": id, "type": "function", "function": {"name": "f", "arguments": "{}"}});
    let result = |id| json!({"role": "tool", "tool_call_id": id, "content": id});
    let said = json!({"role": "assistant", "content": "Both.", "tool_calls": [call("a"), call("b")]});
    let messages = with(json!({"messages": [said, result("b"), result("a")]})).unwrap().prompt.messages;
    let turns: Vec<_> = messages
        .iter()
        .map(|message| (message.role, &*message.content, &*message.tool_call.as_ref().unwrap().id))
        .collect();
    let (assistant, tool) = (Speaker::Assistant, Speaker::Tool);
    assert_eq!(turns, [(assistant, "Both.", "b"), (tool, "b", "b"), (assistant, "", "a"), (tool, "a", "a")]);

    let call = |id| json!({"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"});
    let result = |id| json!({"type": "function_call_output", "call_id": id, "output": id});
    let said = json!({"role": "assistant", "content": [{"type": "output_text", "text": "Both."}]});
    let body = responses::as_chat(json!({"input": [said, call("a"), call("b"), result("b"), result("a")]})).unwrap();
    assert_eq!(chat::read(&body).unwrap().prompt.messages, messages);
}
