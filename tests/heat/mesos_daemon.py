"""Runs on a test's node as mesos-master or mesos-agent, after Mesos's documentation. It needs a working ZooKeeper.

Masters elect a leader there, and agents announce themselves there. The replicated log is reduced to its rules: a new
master catches up from a quorum of those that have, and no more may run than a quorum can speak for.
"""

import json
import os
import random
import socket
import ssl
import struct
import sys
import threading
import time
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FLAGS = dict(word[2:].split("=", 1) for word in sys.argv[1:])
RECOVERED = Path(FLAGS["work_dir"], "recovered")
CREATE, GET, SET, CHILDREN = 1, 4, 5, 8
EPHEMERAL_IN_SEQUENCE = 3


def text(value):
    return struct.pack(">i", len(value.encode())) + value.encode()


class ZooKeeper:
    def __init__(self, url):
        """Like Mesos, it looks the name up for each new session."""
        host, port = url.split("/")[2].split(":")
        address = random.choice(socket.getaddrinfo(host, int(port), type=socket.SOCK_STREAM))[4]
        self._stream, self._lock = socket.create_connection(address, timeout=5).makefile("rwb"), threading.Lock()
        self._exchange(struct.pack(">iqiqi", 0, 0, 10_000, 0, 16) + bytes(16))

    def create(self, path, value, flags=0):
        anyone = struct.pack(">ii", 1, 31) + text("world") + text("anyone")
        return self._call(CREATE, text(path) + text(json.dumps(value)) + anyone + struct.pack(">i", flags))[4:].decode()

    def get(self, path):
        reply = self._call(GET, text(path) + b"\0")
        return reply and json.loads(reply[4 : 4 + int.from_bytes(reply[:4])])

    def set(self, path, value):
        self._call(SET, text(path) + text(json.dumps(value)) + struct.pack(">i", -1))

    def children(self, path):
        """Their values, the oldest first."""
        reply, names = self._call(CHILDREN, text(path) + b"\0")[4:], []
        while reply:
            end = 4 + int.from_bytes(reply[:4])
            names, reply = [*names, reply[4:end].decode()], reply[end:]
        return list(filter(None, (self.get(f"{path}/{name}") for name in sorted(names))))

    def _call(self, kind, body):
        """Empty for a node that is missing, or is there already."""
        return self._exchange(struct.pack(">ii", 1, kind) + body)[16:]

    def _exchange(self, request):
        with self._lock:
            self._stream.write(struct.pack(">i", len(request)) + request)
            self._stream.flush()
            if not (reply := self._stream.read(int.from_bytes(self._stream.read(4)))):
                raise OSError("the session has ended")
            return reply


def tls(purpose):
    context = ssl.create_default_context(purpose, cafile=os.environ["LIBPROCESS_SSL_CA_FILE"])
    context.load_cert_chain(os.environ["LIBPROCESS_SSL_CERT_FILE"], os.environ["LIBPROCESS_SSL_KEY_FILE"])
    context.verify_mode = ssl.CERT_REQUIRED
    return context


def has_recovered(address):
    url = f"https://{address}:{FLAGS['port']}/metrics/snapshot"
    with suppress(OSError), urllib.request.urlopen(url, context=tls(ssl.Purpose.SERVER_AUTH), timeout=3) as reply:
        return json.load(reply)["registrar/log/recovered"]


class Master(BaseHTTPRequestHandler):
    zookeeper = None

    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        try:
            status, answer = self._answer(body)
        except (OSError, AttributeError, IndexError):
            status, answer = 503, "No master is currently leading"
        self.send_response(status)
        if status == 307:
            self.send_header("Location", f"//{answer}:{FLAGS['port']}{self.path}")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET  # noqa: N815

    def _answer(self, body):
        if self.path in ("/health", "/metrics/snapshot"):
            return 200, {"registrar/log/recovered": float(RECOVERED.exists())}
        if (leader := self.zookeeper.children("/mesos")[0]) != FLAGS["advertise_ip"]:
            return 307, leader
        if not RECOVERED.exists():
            return 503, "The master has not finished recovery"
        registry = self.zookeeper.get("/registry")
        scheduled = [machine for window in registry["windows"] for machine in window["machine_ids"]]
        match self.path, body:
            case "/master/slaves", None:
                agents = [
                    agent | registry["agents"].get(agent["id"], {}) for agent in self.zookeeper.children("/agents")
                ]
                return 200, {"slaves": agents}
            case "/maintenance/schedule", None:
                return 200, {"windows": registry["windows"]}
            case "/maintenance/status", None:
                draining = [{"id": machine} for machine in scheduled if machine not in registry["down"]]
                found = {"down_machines": registry["down"], "draining_machines": draining}
                return 200, {key: items for key, items in found.items() if items}
            case "/maintenance/schedule", _:
                registry |= body
            case "/machine/down", [machine] if machine in scheduled:
                registry["down"] = [machine]
            case "/machine/up", [machine] if machine in registry["down"]:
                registry |= {
                    "down": [],
                    "windows": [item for item in registry["windows"] if item["machine_ids"] != body],
                }
            case "/api/v1", {"type": kind}:
                drained = {"active": False, "drain_info": {"state": "DRAINED"}}
                registry["agents"][body[kind.lower()]["agent_id"]["value"]] = drained
            case _:
                return 400, "Bad request"
        self.zookeeper.set("/registry", registry)
        return 200, {}

    def log_message(self, *_):
        pass


def be_a_master():
    Master.zookeeper = zookeeper = ZooKeeper(FLAGS["zk"])
    zookeeper.create("/mesos", None)
    zookeeper.create("/registry", {"windows": [], "down": [], "agents": {}})
    zookeeper.create("/mesos/master-", FLAGS["advertise_ip"], EPHEMERAL_IN_SEQUENCE)
    quorum = int(FLAGS["quorum"])
    while True:
        others = set(zookeeper.children("/mesos")) - {FLAGS["advertise_ip"]}
        if not RECOVERED.exists():
            answers = [answer for answer in map(has_recovered, others) if answer is not None]
            if len(answers) >= 2 * quorum - 1 > 1:
                print("Too many masters", flush=True)
            if sum(answers) >= quorum or FLAGS.get("log_auto_initialize") != "false":
                RECOVERED.touch()
        time.sleep(1)


def be_an_agent():
    zookeeper, name = ZooKeeper(FLAGS["master"]), FLAGS["hostname"]
    zookeeper.create("/agents", None)
    agent = {"id": name, "hostname": name, "active": True, "version": "1.11.0"}
    zookeeper.create("/agents/agent-", agent, EPHEMERAL_IN_SEQUENCE)
    while True:
        zookeeper.get("/agents")
        time.sleep(1)


if __name__ == "__main__":
    RECOVERED.parent.mkdir(parents=True, exist_ok=True)
    server = ThreadingHTTPServer((FLAGS["ip"], int(FLAGS["port"])), Master)
    server.socket = tls(ssl.Purpose.CLIENT_AUTH).wrap_socket(server.socket, True, do_handshake_on_connect=False)
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    while True:
        with suppress(OSError):
            be_a_master() if "zk" in FLAGS else be_an_agent()
        time.sleep(1)
