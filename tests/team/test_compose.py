"""The compose file as Compose reads it, which needs no Docker engine."""

import os
import shutil
import subprocess

import pytest
from ruamel.yaml import YAML
from team.services import COMPOSE, PASSWORDS, SERVICES

from support import missing_program

VARIABLES = {name: f"secret-{name}" for name in PASSWORDS}
VARIABLES |= {"HELDONCE_STUDY": "/srv/study", "HELDONCE_PROTOCOL": "study.yaml"}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    for program in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(program[0]):
            version = subprocess.run([*program, "version", "--short"], capture_output=True)
            if version.returncode == 0:
                break
    else:
        missing_program("Docker Compose")
    # A copy, away from the `.env` of whoever runs the tests.
    file = tmp_path_factory.mktemp("compose") / "compose.yaml"
    text = COMPOSE.read_text()
    # Debian 12 has Compose 1, which knows all of the file but a project's name.
    old = version.stdout.startswith(b"1.")
    file.write_text(text.replace("\nname: heldonce\n", "\n") if old else text)

    def run(variables):
        return subprocess.run(
            [*program, "--file", file, "--profile", "dask", "config"],
            env={key: os.environ[key] for key in ("PATH", "HOME")} | variables,
            cwd=file.parent,
            capture_output=True,
            text=True,
        )

    return run


def test_every_service_is_checked_is_on_loopback_and_has_passwords_only_as_variables(config):
    done = config(VARIABLES)
    assert done.returncode == 0, done.stderr
    services = YAML(typ="safe", pure=True).load(done.stdout)["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    hosts = [port["host_ip"] if isinstance(port, dict) else port.split(":")[0] for port in ports]
    assert hosts == ["127.0.0.1"] * 4
    for name, service in services.items():
        assert service["healthcheck"]["test"]
        environment = service.pop("environment")
        secret = {key for key, value in environment.items() if "secret-" in value}
        assert secret <= (set() if name.startswith("dask") else {"PGPASSWORD", *PASSWORDS})
        assert "secret-" not in str(service)
        assert name == "postgres" or environment["DO_NOT_TRACK"] == "true"


@pytest.mark.parametrize("name", PASSWORDS)
def test_a_missing_password_is_refused(config, name):
    done = config({key: value for key, value in VARIABLES.items() if key != name})
    assert done.returncode != 0
    assert name in done.stderr or "choose a password" in done.stderr


def test_mlflow_accepts_the_name_by_which_the_service_calls_it():
    (option,) = (word for word in SERVICES["mlflow"]["command"] if "--allowed-hosts=" in word)
    called = SERVICES["heldonce"]["environment"]["MLFLOW_TRACKING_URI"].removeprefix("http://")
    assert called in option.removeprefix("--allowed-hosts=").split(",")
