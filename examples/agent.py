"""An agent that drafts an answer, checks it, and corrects it. It is an ordinary script on the `openai` package."""

import json
import os
from pathlib import Path

from openai import APIStatusError, OpenAI
from openai.types.chat import ChatCompletionMessageParam

client = OpenAI()  # rtinctl sets OPENAI_BASE_URL and OPENAI_API_KEY
model = os.environ["OPENAI_MODEL"]


def ask(messages: list[ChatCompletionMessageParam]) -> str:
    stream = client.chat.completions.create(model=model, messages=messages, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream)


# `messages` is what C0 sends. The task's text alone is on stdin.
messages = json.loads(Path("rtin-task.json").read_text(encoding="utf-8"))["messages"]
answer = ask(messages)
try:
    check = "Check that against the task. Then end with a line that begins `Final answer:`."
    checked = ask([*messages, {"role": "assistant", "content": answer}, {"role": "user", "content": check}])
    if "Final answer:" in checked:
        answer = checked
except APIStatusError as error:
    if error.code != "budget_exceeded":  # with the budget spent, the draft stands
        raise
print(answer)  # scored like any condition's reply
