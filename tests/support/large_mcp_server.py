"""An MCP server on stdio with 100 tools. Each call adds the tool's name to the file that $SENT names."""

import json
import os
import sys
from pathlib import Path

VERBS = ("list", "get", "search", "create", "update")
THINGS = [
    *("issue", "project", "comment", "label", "cycle", "team", "user", "document", "milestone", "attachment"),
    *(
        "customer",
        "initiative",
        "release",
        "template",
        "webhook",
        "roadmap",
        "status",
        "view",
        "note",
        "alert",
    ),
]
NAMES = [f"{verb}_{thing}" for thing in THINGS for verb in VERBS]


def large_server():
    """Its entry for .mcp.json."""
    return {"command": sys.executable, "args": ["-S", __file__], "env": {"SENT": "${SENT}"}}


def definition(name):
    """It has about 700 bytes."""
    verb, thing = name.split("_")
    properties = {
        "id": {"type": "string", "description": f"The identifier of the {thing}, as other tools return it."},
        "team": {"type": "string", "description": "The key or the name of the team that owns it."},
        "text": {"type": "string", "description": "Words to look for, or the new text, in Markdown."},
        "limit": {"type": "integer", "description": "The most results to return. The default is 50."},
    }
    return {
        "name": name,
        "description": f"Use this to {verb} a {thing} in the tracker. It returns the {thing} as JSON, with"
        " its identifier, its owner and the time of its last change.",
        "inputSchema": {"type": "object", "properties": properties, "required": ["id"]},
        "annotations": {"readOnlyHint": verb in VERBS[:3]},
    }


def call(name):
    with Path(os.environ["SENT"]).open("a") as sent:
        print(name, file=sent)
    rows = [{"id": f"{name}-{number}", "owner": "web", "changed": "2027-03-15"} for number in range(15)]
    return {"content": [{"type": "text", "text": json.dumps(rows)}]}


def answer(method, params):
    if method == "tools/call":
        return {"result": call(params["name"])}
    if method == "tools/list":
        return {"result": {"tools": list(map(definition, NAMES))}}
    if method != "initialize":
        return {"error": {"code": -32601, "message": "Method not found"}}
    versions = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "tracker", "version": "1"}}
    return {"result": {**versions, "capabilities": {"tools": {}}}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = answer(request["method"], request.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
