"""What a real Keystone cannot be made to do on request, and the patterns of access rules."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.auth import access_rules
from moorage.auth.keystone import Keystone
from moorage.model.errors import ForbiddenError, UnavailableError

NAMED = {"id": "1", "name": "one", "domain": {"id": "default"}}
TOKEN = {"token": {"user": NAMED, "project": NAMED, "roles": [], "expires_at": "2999-01-01T00:00:00Z"}}


@pytest.fixture
def validate():
    """Against a server that answers with these statuses in turn."""
    statuses = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0))
            self.end_headers()
            self.wfile.write(json.dumps(TOKEN).encode())

    def validate(*answers):
        statuses[:] = answers
        return Keystone(f"http://127.0.0.1:{server.server_port}", None, 0).validate("token")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield validate
        server.shutdown()


def test_a_passing_refusal_is_tried_again(validate):
    assert validate(429, 503, 200).user_name == "one"


@pytest.mark.parametrize(
    ("answers", "kind", "words"),
    [
        ([429] * 3, UnavailableError, "is overloaded"),
        ([500] * 3, UnavailableError, "has a fault"),
        ([403], ForbiddenError, "identity:validate_token"),
        ([302], UnavailableError, "keystone_url"),
    ],
)
def test_each_refusal_names_its_own_cause(validate, answers, kind, words):
    with pytest.raises(kind, match=words):
        validate(*answers)


@given(st.lists(st.sampled_from(["a", "b", "/", "*", "{id}", "/**/"]), max_size=6), st.text("ab/", max_size=8))
def test_a_pattern_means_what_its_regular_expression_would(parts, path):
    pattern = "".join(parts)
    expression = re.sub(r"\*\*|\*|\{id\}", lambda found: ".*" if found[0] == "**" else "[^/]+", pattern)
    assert access_rules.matches(pattern, path) == bool(re.fullmatch(expression, path))


def test_a_pattern_that_would_hang_a_regular_expression_is_answered():
    assert not access_rules.matches("*a" * 100 + "b", "a" * 1000)
