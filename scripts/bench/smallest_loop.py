"""The least that does the benchmark's job on the anthropic SDK: no sandbox, budget, verdict or Git."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import anthropic


def edit(file_path: str, old_string: str, new_string: str) -> str:
    Path(file_path).write_text(Path(file_path).read_text().replace(old_string, new_string))
    return "Edited."


TOOLS: dict[str, Any] = {
    "Read": lambda file_path: Path(file_path).read_text(),
    "Bash": lambda command: subprocess.getoutput(command),
    "Edit": edit,
}


def main(model: str, instruction: str) -> None:
    client = anthropic.Anthropic()
    tools: Any = [{"name": name, "input_schema": {"type": "object"}} for name in TOOLS]
    messages: Any = [{"role": "user", "content": instruction}]
    while True:
        with client.messages.stream(
            model=model,
            max_tokens=16_000,
            tools=tools,
            messages=messages,
            cache_control={"type": "ephemeral"},
        ) as stream:
            reply = stream.get_final_message()
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": TOOLS[call.name](**call.input)}
            for call in reply.content
            if call.type == "tool_use"
        ]
        if not results:
            return
        messages += [reply.to_param(), {"role": "user", "content": results}]


if __name__ == "__main__":
    main(*sys.argv[1:])
