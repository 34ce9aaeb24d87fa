"""An MCP server of the old protocol, written without an SDK so that it starts fast and can misbehave.

    plain_server.py FOLDER [FLAG ...]

It notes all that it gets in FOLDER/log. FOLDER/tools.json adds tools, which echo their arguments. With the
flag `http=PORT` it serves streamable HTTP, and prints its port; FOLDER/tokens then lists who may call.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

FOLDER = Path(sys.argv[1])
FLAGS = dict(flag.partition("=")[::2] for flag in sys.argv[2:])
WRITES = ["echo", "answer", "crash", "wait", "grow", "ask", "big", "environment", "reply_and_leave", "http"]
READS = ["look", "answer_read", "crash_once"]
SESSIONS, ANSWERS = set(), {}
WRITING = threading.Lock()


def note(**facts):
    with WRITING, open(FOLDER / "log", "a") as log:
        log.write(json.dumps({"pid": os.getpid(), **facts}) + "\n")


def tools():
    added = FOLDER / "tools.json"
    listed = [
        *({"name": name, "inputSchema": {"type": "object"}} for name in WRITES),
        *(
            {"name": n, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
            for n in READS
        ),
        *(json.loads(added.read_text()) if added.exists() else ()),
    ]
    return [tool for tool in {tool["name"]: tool for tool in listed}.values() if "gone" not in tool]


def page(cursor):
    listed, index = tools(), int(cursor or 0)
    if "pages" not in FLAGS:
        return {"tools": listed}
    following = index + 1 if index + 1 < len(listed) else {"loop": 2}.get(FLAGS["pages"])
    return {"tools": [listed[index]], **({"nextCursor": str(following)} if following else {})}


def text(value):
    return {"result": {"content": [{"type": "text", "text": json.dumps(value)}]}}


def run(name, arguments, send):
    if name == "crash" or (name == "crash_once" and not (FOLDER / "crashed").exists()):
        (FOLDER / "crashed").touch()
        print("out of luck", file=sys.stderr, flush=True)
        os._exit(3)
    if "reply" in arguments:
        return arguments["reply"]
    if name == "wait":
        while not (FOLDER / "go").exists():
            time.sleep(0.005)
    if name == "grow":
        (FOLDER / "tools.json").write_text(json.dumps(arguments["tools"]))
        news = {"method": "notifications/tools/list_changed"}
        threading.Timer(0.01, send, [news]).start() if "late" in FLAGS else send(news)
    if name == "ask":
        send({"id": "question", **arguments})
        while "question" not in ANSWERS:
            time.sleep(0.005)
        return text(ANSWERS.pop("question"))
    if name == "big":
        return text("x" * arguments["size"])
    return text({**os.environ, "cwd": os.getcwd(), "flags": FLAGS} if name == "environment" else arguments)


def handle(message, send):
    method, params = message.get("method"), message.get("params", {})
    if method is None:
        ANSWERS[message["id"]] = message
    if method is None or "id" not in message or (method == "server/discover" and "deaf" in FLAGS):
        return
    if method == "initialize":
        about = {"name": FLAGS.get("name", "plain"), "version": "1"}
        offers = {"tools": {"listChanged": True}}
        reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": offers, "serverInfo": about}}
    elif method == "tools/list":
        reply = {"result": page(params.get("cursor"))}
    elif method == "tools/call":
        reply = run(params["name"], params["arguments"], send)
    elif "fragile" in FLAGS:
        os._exit(1)
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    send({**reply, "id": message["id"]})


def serve_stdio():
    def send(message):
        with WRITING:
            if "junk" in FLAGS:
                sys.stdout.buffer.write(b'hello\n\xff\xfe\n{"level": "info"}\n[1]\n{broken\n\nworking... ')
                sys.stderr.write("noise " * 200_000)
            sys.stdout.buffer.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\r\n")
            sys.stdout.flush()

    for line in sys.stdin:
        message = json.loads(line)
        note(**message)
        if message.get("params", {}).get("name") == "reply_and_leave":
            handle(message, send)
            time.sleep(0.3)
            os._exit(0)
        threading.Thread(target=handle, args=(message, send), daemon=True).start()
    note(method="end of input")


def serve_http():
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *details):
            pass

        def answer(self, status, body="", **headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body.encode())

        def do_GET(self):
            self.answer(405)

        def do_DELETE(self):
            note(method="goodbye", headers=dict(self.headers))
            self.answer(204)

        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            note(
                **message,
                headers={name.lower(): value for name, value in self.headers.items()},
                path=self.path,
            )
            session, token = self.headers["Mcp-Session-Id"], self.headers["Authorization"]
            params, tokens = message.get("params", {}), FOLDER / "tokens"
            if tokens.exists() and str(token).removeprefix("Bearer ") not in tokens.read_text().split():
                return self.answer(401, f"{token} is not known")
            if self.path.startswith("/old"):
                return self.answer(307, Location=self.path.replace("/old", "/mcp"))
            if message.get("method") == "initialize":
                SESSIONS.add(session := os.urandom(8).hex())
            elif session not in SESSIONS:
                return self.answer(int(FLAGS.get("lost", 404)) if session else 400, "No valid session")
            if params.get("name") == "http":
                return self.answer(**params["arguments"]) if params["arguments"] else None
            if "id" not in message or "method" not in message:
                handle(message, None)
                return self.answer(202)
            kind = "application/json" if "json" in FLAGS else "text/event-stream"
            self.answer(200, Content_Type=kind, Mcp_Session_Id=session)
            form = "{}" if "json" in FLAGS else "data: {}\n\n"
            return handle(
                message, lambda m: self.wfile.write(form.format(json.dumps({"jsonrpc": "2.0", **m})).encode())
            )

    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", int(FLAGS["http"])), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()


note(method="start")
if "child" in FLAGS:
    note(method="start", pid=subprocess.Popen(["sleep", "60"], stdin=subprocess.DEVNULL).pid)
if "stubborn" in FLAGS:
    signal.signal(signal.SIGTERM, lambda *_: note(method="SIGTERM"))
if (FOLDER / "down").exists():
    sys.exit(f"cannot open the database with {os.environ.get('API_TOKEN')}")
if "hang" in FLAGS:
    print("waiting for the disk", file=sys.stderr, flush=True)
    time.sleep(60)
serve_http() if "http" in FLAGS else serve_stdio()
if "stubborn" in FLAGS:
    time.sleep(60)
