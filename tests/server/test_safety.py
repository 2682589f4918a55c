import os
import subprocess

import pytest
from websockets.exceptions import InvalidStatus

from tests.server.talk import FEATURES, frames, http, post, problem, socket
from tests.servers import FOREACT, eventually, serving

KEY = "correct-horse-battery"
BEARER = {"Authorization": f"Bearer {KEY}"}
START = {"type": "start", "fps": 1, "horizon": 5}


@pytest.fixture(scope="module")
def locked(bundle):
    env = {"FOREACT_API_KEY": KEY, "FOREACT_ALLOW_HOST": "friend.example"}
    with serving(bundle(input="features"), env=env) as server:
        yield server


@pytest.mark.parametrize(
    "path",
    [
        "/models",
        "/metrics",
        "/openapi.json",
        "/anticipate",
        "/new",
        "/streams",
        "/steps",
        "/streams/a/events?past=maybe",
        "/models/a/backbone",
    ],
)
def test_the_key_guards_every_route(locked, path):
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": KEY}):
        response = http.get(locked.url + path, headers=headers, params={"key": KEY})
        assert problem(response)[:2] == (401, "unauthorized")
    assert http.get(locked.url + path, headers=BEARER).status_code != 401


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/", "/static/foreact.js"])
def test_probes_and_the_page_need_no_key(locked, path):
    assert http.get(locked.url + path).status_code == 200


def test_the_page_may_load_nothing_from_elsewhere(server):
    policy = http.get(server.url).headers["content-security-policy"]
    assert policy.startswith("default-src 'self';")
    assert "unsafe" not in policy
    assert "http" not in policy


def test_a_stream_needs_the_key_in_a_header_or_in_its_start(locked):
    for key in ({}, {"key": "wrong"}, {"key": 7}):
        with socket(locked) as talk:
            assert talk(START | key | {"model": "nobody"})["error"]["code"] == "unauthorized"
            assert talk.closed()[0] == 1008
    with socket(locked) as talk:
        assert talk(START | {"key": KEY})["type"] == "ready"
    with socket(locked, additional_headers=BEARER) as talk:
        assert talk(START)["type"] == "ready"


def test_keys_and_clients_text_never_reach_logs_or_metrics_raw(locked):
    name = 'a"\n{"event": "forged"}\x1b[2J'
    with socket(locked) as talk:
        talk(f'{{"type": "start", "key": "{KEY}",}}')
        talk(START | {"key": KEY, "model": name})
        talk(START | {"key": KEY, "stream": name})
    http.get(f"{locked.url}/{KEY}?key={KEY}", headers={"X-Request-ID": "not an id", **BEARER})
    http.get(f"{locked.url}/models", headers={"X-Request-ID": "the-last", **BEARER})
    eventually(lambda: "the-last" in locked.log.read_text())
    assert locked.logs("stream_started")[-1]["stream"] == name
    assert not locked.logs("forged")
    assert not any(text in locked.log.read_text() for text in (KEY, "\x1b", "not an id"))
    metrics = http.get(f"{locked.url}/metrics", headers=BEARER).text
    assert KEY not in metrics
    assert "forged" not in metrics


@pytest.mark.parametrize("origin", ["http://evil.example", "null", "http://127.0.0.1:1"])
def test_a_foreign_page_can_use_neither_rest_nor_a_stream(server, origin):
    response = http.post(f"{server.url}/anticipate", headers={"Origin": origin}, content="{}")
    assert problem(response)[:2] == (403, "forbidden")
    with pytest.raises(InvalidStatus, match="403"), socket(server, origin=origin):
        pass
    with socket(server, origin=server.url) as talk:
        assert talk(START | {"model": FEATURES})["type"] == "ready"


def test_without_a_key_a_name_that_was_pointed_here_is_refused(server, locked):
    rebound = {"Host": "evil.example", "Origin": "http://evil.example"}
    assert problem(http.get(f"{server.url}/models", headers=rebound))[:2] == (403, "forbidden")
    assert http.get(f"{server.url}/models", headers={"Host": "localhost:80"}).status_code == 200
    assert http.get(f"{server.url}/healthz", headers=rebound).status_code == 200
    assert http.get(f"{locked.url}/models", headers=rebound | BEARER).status_code == 200


def test_an_allowed_site_may_call_from_its_pages(locked):
    origin = {"Origin": "https://friend.example:8443"}
    response = http.get(f"{locked.url}/models", headers=origin | BEARER)
    assert response.headers["access-control-allow-origin"] == origin["Origin"]
    asking = {"Access-Control-Request-Method": "POST", **origin}
    assert http.options(f"{locked.url}/anticipate", headers=asking).status_code == 200
    assert post(locked, features=frames(1)).status_code == 401


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--host", "0.0.0.0", "--port", "0"], "set FOREACT_API_KEY"),
        (["--host", "127.0..1", "--port", "0"], "expected a name or an address"),
        (["--port", "{taken}"], "choose another"),
        (["missing", "--port", "0"], "found neither"),
    ],
)
def test_a_server_that_cannot_start_says_why(server, arguments, words):
    arguments = [argument.format(taken=server.port) for argument in arguments]
    ended = subprocess.run(
        [*FOREACT, "serve", *arguments],
        env=os.environ | {"FOREACT_API_KEY": ""},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (ended.returncode, words in ended.stderr) == (1, True), ended.stderr
    assert "Traceback" not in ended.stderr
