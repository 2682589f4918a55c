import getpass
import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from prometheus_client import generate_latest

from tests.servers import eventually, free_port, listens

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def run(program, *arguments, **env):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH")
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("FOREACT_")}
    return subprocess.run(
        [program, *arguments], capture_output=True, text=True, env=inherited | env
    )


def succeeds(*command, **env):
    done = run(*command, **env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def dashboard_queries():
    panels = json.loads((DEPLOY / "grafana.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


def test_prometheus_accepts_its_config():
    succeeds("promtool", "check", "config", "--syntax-only", DEPLOY / "prometheus/prometheus.yml")


def test_alerts_fire_on_faults_and_only_then():
    succeeds("promtool", "test", "rules", Path(__file__).with_name("alerts_test.yml"))


def test_the_dashboard_asks_valid_queries(tmp_path):
    queries = [query.replace("$__rate_interval", "1m") for query in dashboard_queries()]
    rules = [{"record": f"query{n}", "expr": query} for n, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(yaml.dump({"groups": [{"name": "all", "rules": rules}]}))
    succeeds("promtool", "check", "rules", tmp_path / "rules.yml")


def test_alerts_and_the_dashboard_use_only_metrics_that_exist():
    import foreact.server.metrics  # noqa: F401

    text = " ".join([*dashboard_queries(), (DEPLOY / "prometheus/alerts.yml").read_text()])
    used = {re.sub("_(bucket|sum|count)$", "", name) for name in re.findall(r"foreact_\w+", text)}
    assert used <= set(re.findall(r"# TYPE (\w+)", generate_latest().decode()))


def test_compose_needs_only_a_key():
    command = "docker-compose", "--env-file", os.devnull, "--file", ROOT / "compose.yaml"
    assert "FOREACT_API_KEY" in run(*command, "config").stderr

    config = json.loads(
        succeeds(*command, "--profile", "*", "config", "--format", "json", FOREACT_API_KEY="k")
    )
    services = config["services"].values()
    stages = re.findall(r"^FROM .* AS (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    assert {it["build"]["target"] for it in services if "build" in it} <= set(stages)
    assert {port["host_ip"] for it in services for port in it.get("ports", [])} == {"127.0.0.1"}


def test_an_image_is_given_every_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    given = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert set(project["tool"]["setuptools"]["package-dir"].values()) <= set(given)


def test_nginx_asks_again_soon_after_a_failed_lookup():
    settings = (DEPLOY / "nginx/nginx.conf").read_text()
    assert re.search(r"^ *resolver_timeout [12]s;", settings, re.MULTILINE)


def test_every_dependency_has_a_lower_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    needed = [*project["dependencies"], *extras["train"], *extras["video"]]
    assert [line for line in needed if ">=" not in line] == []


def test_the_manual_names_the_platforms_and_what_the_pinned_gpu_wheels_need():
    manual = " ".join(path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    facts = "CUDA 13", "driver 580", "Linux x86-64", "macOS", "Windows"
    assert [fact for fact in facts if fact not in manual] == []


def test_the_broker_of_compose_lets_in_only_those_with_its_password(tmp_path):
    port = free_port()
    settings = (DEPLOY / "mosquitto/mosquitto.conf").read_text().replace("/tmp", str(tmp_path))
    settings = settings.replace("1883", f"{port} 127.0.0.1") + f"user {getpass.getuser()}\n"
    (tmp_path / "mosquitto.conf").write_text(settings)
    service = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["mosquitto"]
    script = re.sub("/tmp|/etc/foreact", str(tmp_path), service["entrypoint"][-1]).replace(
        "$$", "$"
    )
    env = {"PASSWORD": "a $ecret", "PATH": f"{os.environ['PATH']}:/usr/sbin"}

    def admits(*login):
        client = Client(CallbackAPIVersion.VERSION2)
        client.username_pw_set(*login)
        client.connect("127.0.0.1", port)
        eventually(lambda: client.loop() or client.is_connected())
        return client.is_connected()

    with subprocess.Popen(["sh", "-c", script], env=env) as broker:
        try:
            eventually(lambda: listens(port))
            assert admits("foreact", env["PASSWORD"])
            assert not admits("foreact", "wrong")
            assert not admits(None)
        finally:
            broker.kill()
