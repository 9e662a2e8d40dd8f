import pytest

from runner.agent.tools.tool import ToolFailed


def test_output_and_errors_come_back_in_order(call, root):
    assert call("Bash", command="pwd; echo two >&2; echo three") == f"{root}\ntwo\nthree"
    assert call("Bash", command="cat") == "[no output]"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"command": "echo why; exit 3"}, r"why\n\[exit 3\]"),
        ({"command": "echo 'open"}, "unexpected EOF"),
        ({"command": "sleep 300", "timeout": 50}, "timeout of 0.05 s"),
    ],
)
def test_a_failed_command_is_a_tool_error(call, arguments, message):
    with pytest.raises(ToolFailed, match=message):
        call("Bash", **arguments)


def test_a_flood_keeps_its_start_and_its_end(call):
    output = call("Bash", command="echo first; yes | head -c 5000000; echo last")
    assert output.startswith("first") and output.endswith("last")
    assert "bytes clipped" in output and len(output) < 1_100_000
