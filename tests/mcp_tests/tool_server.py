"""An MCP server on stdio that can misbehave. It notes what it is sent in the file $JOURNAL.

It is written without the SDK, so that it starts at once and may break the SDK's rules.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time

JOURNAL = os.environ["JOURNAL"]
MODE = sys.argv[1] if len(sys.argv) > 1 else ""
PAIR = {
    "type": "object",
    "properties": {"a": {"type": "number", "description": "The first."}, "b": {"type": "number"}},
    "required": ["a", "b"],
}
names = [
    "get-sum",
    "echo",
    "answer",
    "refuse",
    "gather",
    "hang",
    "die",
    "about",
    "grow",
    "delete",
    "a.b",
    "a-b",
]
crowd = threading.Barrier(20)
listeners = []
speaking = threading.Lock()


def send(**message):
    if MODE == "modern" and "result" in message:
        message["result"] |= {"resultType": "complete", "ttlMs": 10**9, "cacheScope": "private"}
    with speaking:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def note(text):
    with open(JOURNAL, "a") as journal:
        journal.write(f"{text}\n")


def call(name, arguments, meta):
    note(f"call {name}")
    if name == "get-sum":
        return {"content": [{"type": "text", "text": str(arguments["a"] + arguments["b"])}]}
    if name == "answer":
        return json.loads(arguments["json"])
    if name == "gather":
        crowd.wait(30)
    while name == "echo" and "until" in arguments and not os.path.exists(arguments["until"]):
        time.sleep(0.01)
    if name == "hang":
        threading.Event().wait()
    if name == "die":
        child = subprocess.Popen(["sleep", "60"])  # it keeps the pipes open
        note(f"child {child.pid}")
        os._exit(7)
    if name == "grow":
        names.append("grown")
        if MODE == "modern":
            send(method="notifications/tools/list_changed", params={"_meta": listeners[-1]})
        else:
            send(method="notifications/tools/list_changed")
    if name == "about":
        arguments = {"pid": os.getpid(), "env": dict(os.environ), "fds": os.listdir("/proc/self/fd")}
        arguments |= {"argv": sys.argv[1:], "meta": meta}
    return {"content": [], "structuredContent": {"tool": name, **arguments}}


def page(cursor):
    start = 5 if cursor == "" and MODE == "empty-cursor" else int(cursor or 0)
    if not start:
        note("list")
    tools = [
        {
            "name": name,
            "description": f"Does {name}.",
            "inputSchema": PAIR if "sum" in name else {"type": "object"},
        }
        for name in names[start : start + 5]
    ]
    more = start + 5 < len(names) or MODE == "endless"
    if (MODE == "empty-cursor" and not start) or (MODE in ("ends-empty", "refuses-empty") and not more):
        return {"tools": tools, "nextCursor": ""}
    return {"tools": tools, **({"nextCursor": str(start + 5)} if more else {})}


def handle(id, method, params):
    if method == "server/discover" and MODE == "modern":
        send(id=id, result={"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
    elif method == "server/discover" and MODE == "touchy":
        os._exit(1)
    elif method == "server/discover" and MODE == "deaf":
        pass
    elif method == "subscriptions/listen":
        listeners.append({"io.modelcontextprotocol/subscriptionId": id})
        send(method="notifications/subscriptions/acknowledged", params=params | {"_meta": listeners[-1]})
        if len(listeners) == 1:
            send(id=id, result={"_meta": listeners[-1]})
        note("listen")
    elif method == "initialize" and MODE != "modern":
        info = {"name": "tools", "version": "1"}
        send(
            id=id, result={"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
        )
    elif method == "tools/list" and (MODE, params.get("cursor")) != ("refuses-empty", ""):
        send(id=id, result=page(params.get("cursor")))
    elif method == "tools/call" and params["name"] != "refuse":
        send(id=id, result=call(params["name"], params["arguments"], params["_meta"]))
    else:
        send(id=id, error={"code": -32602, "message": "not that", "data": params.get("arguments") or None})


note(f"start {os.getpid()}")
if os.path.exists(f"{JOURNAL}.broken"):
    sys.exit(3)
if MODE == "stubborn":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
print("A banner, which is no message", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        note(request["method"])
    elif MODE != "silent":
        arguments = request["id"], request["method"], request.get("params", {})
        threading.Thread(target=handle, args=arguments, daemon=True).start()
if MODE == "stubborn":
    time.sleep(60)
