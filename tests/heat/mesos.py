"""Stands in for a Mesos master's HTTP API, as its documentation gives it, with the TLS settings of its user data."""

import json
import math
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.heat import units
from tests.heat.agent import Agent, in_background


class Mesos:
    def __init__(self, folder):
        self.agents, self.calls, self.masters = {}, [], []
        self.failure = None
        """What new servers report, if they are not to boot."""
        self.most_agents, self.fewest_agents = 0, math.inf
        """The fewest are counted each time that one is drained."""
        self._folder, self._address, self._server = folder, None, None
        self._starting = threading.Lock()

    def made(self, item):
        if item["name_in_stack"] == "api_floating_ip":
            self._address = item["floating_ip_address"]
        if item["kind"] != "Server":
            return
        in_background(lambda: self._boot(item, self.failure))

    def _boot(self, item, failure):
        (node := Agent(item)).unseal()
        found = units.read(node.files)
        if "mesos-master" in found:
            self.masters.append(item)
            with self._starting:  # Heat makes the masters at once.
                self._server = self._server or self._serve(found["mesos-master"], node.files)
        elif not failure:
            hostname = units.flags(found["mesos-agent"])["hostname"]
            self.agents[item["id"]] = {"id": item["id"], "hostname": hostname, "active": True, "version": "1.11.0"}
            self.most_agents = max(self.most_agents, len(self.agents))
        node.report(failure)

    def deleted(self, item):
        if item["id"] in self.agents:
            self.agents[item["id"]]["active"] = False

    def close(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()

    def _answer(self, path, body):
        if path == "/master/slaves":
            listed = json.loads(json.dumps(list(self.agents.values())))
            for agent in self.agents.values():  # The tasks of a drained one end after it has been looked at once.
                agent.get("drain_info", {}).update(state="DRAINED")
            return {"slaves": listed}
        agent = body[body["type"].lower()]["agent_id"]["value"]
        self.calls.append((body["type"], self.agents[agent]["hostname"]))
        if body["type"] == "DRAIN_AGENT":
            self.agents[agent] |= {"active": False, "drain_info": {"state": "DRAINING"}}
            self.fewest_agents = min(self.fewest_agents, sum("drain_info" not in item for item in self.agents.values()))
        elif self.agents.pop(agent).get("drain_info", {}).get("state") == "DRAINING":
            self.calls.append(("tasks were killed", agent))
        return {}

    def _serve(self, unit, files):
        mesos, turns = self, iter(range(10**9))

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers["Content-Length"] or 0))
                # As from behind a load balancer: only one master leads.
                if next(turns) % len(mesos.masters):
                    self.send_response(307)
                    self.send_header("Location", f"//{units.flags(unit)['hostname']}:5050{self.path}")
                    self.end_headers()
                    return
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(mesos._answer(self.path, body and json.loads(body))).encode())

            do_POST = do_GET  # noqa: N815

            def log_message(self, *_):
                pass

        pem = {kind: files[unit["env"][f"LIBPROCESS_SSL_{kind}_FILE"]] for kind in ("CA", "CERT", "KEY")}
        (path := self._folder / f"{self._address}.pem").write_text(pem["CERT"] + pem["KEY"])
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=pem["CA"])
        tls.load_cert_chain(path)
        tls.verify_mode, tls.maximum_version = ssl.CERT_REQUIRED, ssl.TLSVersion.TLSv1_2
        tls.set_ciphers(unit["env"]["LIBPROCESS_SSL_CIPHERS"])
        server = ThreadingHTTPServer((self._address, int(units.flags(unit)["port"])), Handler)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server
