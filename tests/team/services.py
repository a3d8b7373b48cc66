"""The compose file's services as processes on loopback. Only hosts, ports and paths are changed."""

import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from ruamel.yaml import YAML

from projects import eventually
from support import ROOT, missing_program

COMPOSE = ROOT / "docker" / "compose.yaml"
SERVICES = YAML(typ="safe", pure=True).load(COMPOSE)["services"]
PASSWORDS = ("POSTGRES_PASSWORD", "LEDGER_DB_PASSWORD", "MLFLOW_DB_PASSWORD", "PREFECT_DB_PASSWORD")
HOST = "127.0.0.1"
PORTS = ("5432", "5000", "4200", "8080", "8786", "8787", "8790")
KERNEL_CHOICES = ("OPENBLAS_", "NPY_")


def postgres_programs():
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    if not any(found):
        missing_program("PostgreSQL")
    return Path(list(filter(None, found))[-1]).resolve().parent


def free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [str(each.getsockname()[1]) for each in sockets]


def end(process):
    """The process and all that it started."""
    if process.poll() is None:
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for child in family:
            with suppress(psutil.NoSuchProcess):
                child.kill()
    process.wait()


class Stack(ExitStack):
    postgres_options = ()

    def __init__(self, folder):
        super().__init__()
        self.folder, self.processes, self._checks = folder, {}, {}
        self.variables = {name: secrets.token_hex(12) for name in PASSWORDS}
        self.variables["HELDONCE_PROTOCOL"] = "study.yaml"
        self.ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
        programs = [Path(sys.executable).parent, postgres_programs(), os.environ["PATH"]]
        self._path = os.pathsep.join(map(str, programs))
        # Most of each process's time is imports, which collecting garbage only slows.
        rarely = "import gc; gc.set_threshold(200_000, 50, 100)"
        (self.home("site") / "sitecustomize.py").write_text(rarely)

    def home(self, name):
        (self.folder / name).mkdir(exist_ok=True)
        return self.folder / name

    def _local(self, text, name):
        def variable(found):
            return self.variables[found[1]] if found[2] == "?" else found[3]

        text = re.sub(r"\$\{(\w+):([?-])([^}]*)\}", variable, text)
        text = re.sub(rf"0\.0\.0\.0|(?<![\w-])({'|'.join(SERVICES)})(?=:\d)", HOST, text)
        text = re.sub(rf"\b({'|'.join(PORTS)})\b", lambda found: self.ports[found[0]], text)
        return re.sub(r"/(data|tmp)/", lambda _: f"{self.home(name)}/", text)

    def environment(self, service):
        given = SERVICES[service]["environment"]
        return {key: self._local(value, service) for key, value in given.items()}

    def spawn(self, name, words, environment, cwd=None, **how):
        """Like a container, it inherits none of this process's settings."""
        home = self.home(name)
        base = {"PATH": self._path, "HOME": str(home), "TMPDIR": str(home), "LANG": "C.UTF-8"}
        base |= {"PYTHONPATH": str(self.home("site")), "OMP_NUM_THREADS": "1"}
        # But it must compute as this process does: other kernels round the last digit differently.
        base |= {key: os.environ[key] for key in os.environ if key.startswith(KERNEL_CHOICES)}
        # Dask's sampling profiler keeps even an idle process busy.
        base["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "false"
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = process = subprocess.Popen(
                list(map(str, words)),
                cwd=cwd or home,
                env=base | environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **how,
            )
        self.callback(end, process)
        return process

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def run(self, name, words, environment, **how):
        assert self.spawn(name, words, environment, **how).wait(300) == 0, self.log(name)

    def start(self, service, name=None, cwd=None, **more):
        name, given = name or service, SERVICES[service]
        words = [*given.get("entrypoint", ["heldonce"]), *given["command"]]
        self._note_check(service, name)
        words = [self._local(word, name) for word in words]
        return self.spawn(name, words, self.environment(service) | more, cwd)

    def _note_check(self, service, name):
        words = [self._local(word, name) for word in SERVICES[service]["healthcheck"]["test"][1:]]
        self._checks[name] = words

    def start_worker(self, name, **more):
        # Each replica has a port of its own, as it would in its container.
        (self.ports["8790"],) = free_ports(1)
        return self.start("dask-worker", name, **more)

    def wait_until_healthy(self, *names):
        for name in names:
            eventually(lambda name=name: self._is_healthy(name), 300)

    def _is_healthy(self, name):
        assert self.processes[name].poll() is None, self.log(name)
        words = self._checks[name]
        port = re.search(r"(?<=[: ])\d{4,5}\b", " ".join(words))[0]
        # Cheaper than starting the check again and again.
        with socket.socket() as probe:
            if probe.connect_ex((HOST, int(port))):
                return False
        return not subprocess.run(words, env={"PATH": self._path}, capture_output=True).returncode

    def start_postgres(self):
        """What the official image does on an empty volume."""
        environment = self.environment("postgres")
        # PostgreSQL refuses to run as root, and no other user can enter pytest's folders.
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        (folder / "password").write_text(environment["POSTGRES_PASSWORD"])
        how = {"cwd": folder}
        if os.geteuid() == 0:
            how |= {"user": "nobody", "group": 65534, "extra_groups": []}
            for path in (folder, folder / "password"):
                shutil.chown(path, "nobody")
        options = ["--username=postgres", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        self.run("initdb", ["initdb", *options, "--encoding=UTF8", "--no-locale", "db"], {}, **how)
        self.unprivileged = how
        self.resume_postgres()
        script = ["psql", "-v", "ON_ERROR_STOP=1", "-f", COMPOSE.with_name("databases.sql")]
        self.run("psql", script, environment | self.superuser)

    def resume_postgres(self):
        place = ["-D", "db", "-h", HOST, "-p", self.ports["5432"], "-k", ""]
        words = ["postgres", *place, "--fsync=off", *self.postgres_options]
        server = self.spawn("postgres", words, {}, **self.unprivileged)
        # Killed outright, it would leave its shared memory behind.
        self.callback(server.wait, 60)
        self.callback(server.send_signal, signal.SIGQUIT)
        self._note_check("postgres", "postgres")
        self.wait_until_healthy("postgres")

    @property
    def superuser(self):
        password = self.variables["POSTGRES_PASSWORD"]
        place = {"PGHOST": HOST, "PGPORT": self.ports["5432"]}
        return place | {"PGUSER": "postgres", "PGPASSWORD": password}
