"""Servers as a larger team runs them: S3, a pooler before PostgreSQL, and a login on each."""

import json
import os
import secrets
import shutil
import urllib.request

import boto3
from team.services import HOST, Stack, end, free_ports

from projects import eventually
from support import missing_program

BUCKET = "team"
WEED_PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or missing_program(name)


class Guarded(Stack):
    """Each `start_` method also starts its service again, on the same port and files."""

    postgres_options = ("--idle_in_transaction_session_timeout=1s",)

    def __init__(self, folder):
        super().__init__(folder)
        names = ["pooler", *WEED_PORTS]
        self.ports |= dict(zip(names, free_ports(len(names)), strict=True))
        self.variables |= {name: secrets.token_hex(12) for name in ("S3", "MLFLOW", "PREFECT")}
        self._weed, self._pgbouncer = program("weed"), program("pgbouncer")
        self.aws = {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": "team",
            "AWS_SECRET_ACCESS_KEY": self.variables["S3"],
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.quiet = {"DO_NOT_TRACK": "true", "MLFLOW_DISABLE_TELEMETRY": "true"}

    def pooled(self, role):
        password = self.variables[
            "LEDGER_DB_PASSWORD" if role == "heldonce" else "MLFLOW_DB_PASSWORD"
        ]
        return f"postgres://{role}:{password}@{HOST}:{self.ports['pooler']}/{role}"

    @property
    def client_variables(self):
        return self.aws | {
            "HELDONCE_LEDGER_URL": self.pooled("heldonce"),
            "MLFLOW_TRACKING_URI": f"http://{HOST}:{self.ports['5000']}",
            "MLFLOW_TRACKING_USERNAME": "admin",
            "MLFLOW_TRACKING_PASSWORD": self.variables["MLFLOW"],
            "MLFLOW_REGISTRY_URI": self.pooled("mlflow"),
            "PREFECT_API_URL": f"http://{HOST}:{self.ports['4200']}/api",
            "PREFECT_API_AUTH_STRING": f"admin:{self.variables['PREFECT']}",
        }

    def start_pooler(self):
        folder = self.unprivileged["cwd"]
        (folder / "users.txt").write_text(
            f'"heldonce" "{self.variables["LEDGER_DB_PASSWORD"]}"\n'
            f'"mlflow" "{self.variables["MLFLOW_DB_PASSWORD"]}"\n'
        )
        # In turns, so that each transaction meets another server connection than the last.
        (folder / "pooler.ini").write_text(
            f"[databases]\n* = host={HOST} port={self.ports['5432']}\n[pgbouncer]\n"
            f"listen_addr = {HOST}\nlisten_port = {self.ports['pooler']}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users.txt\npool_mode = transaction\n"
            "server_round_robin = 1\nquery_wait_timeout = 3\n"
        )
        words = [self._pgbouncer, "pooler.ini"]
        (self.folder / "pooler.log").unlink(missing_ok=True)
        self.spawn("pooler", words, {}, **self.unprivileged)
        eventually(lambda: "process up" in self.log("pooler"))

    def start_s3(self):
        home = self.home("s3")
        keys = [{"accessKey": "team", "secretKey": self.variables["S3"]}]
        identity = {"name": "team", "credentials": keys, "actions": ["Admin", "Read", "Write"]}
        (home / "s3.json").write_text(json.dumps({"identities": [identity]}))
        words = [self._weed, "server", f"-ip={HOST}", f"-dir={home}", "-s3", "-s3.config=s3.json"]
        words += [f"-{name}={self.ports[name]}" for name in WEED_PORTS]
        words += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=16", "-volume.max=40"]
        words += ["-volume.minFreeSpace=1MiB", "-master.peers=none"]
        self.spawn("s3", words, {})

    def start_mlflow(self):
        home = self.home("mlflow")
        (home / "auth.ini").write_text(
            "[mlflow]\ndefault_permission = READ\ndatabase_uri = sqlite:///auth.db\n"
            "admin_username = admin\nauth_cache_ttl_seconds = 600\n"
        )
        words = ["mlflow", "server", "--app-name=basic-auth", "--workers=1", f"--host={HOST}"]
        words += [f"--port={self.ports['5000']}", "--backend-store-uri=sqlite:///mlflow.db"]
        words += ["--no-serve-artifacts", f"--default-artifact-root=s3://{BUCKET}/mlflow"]
        settings = {
            "MLFLOW_AUTH_CONFIG_PATH": str(home / "auth.ini"),
            "MLFLOW_AUTH_ADMIN_PASSWORD": self.variables["MLFLOW"],
            "MLFLOW_FLASK_SERVER_SECRET_KEY": "for the sign-up page",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_MODEL_CATALOG_URI": "",
        }
        self.spawn("mlflow", words, settings | self.aws | self.quiet)

    def start_prefect(self):
        words = ["prefect", "server", "start", "--no-ui", "--no-services", f"--host={HOST}"]
        settings = {
            "PREFECT_SERVER_API_AUTH_STRING": self.client_variables["PREFECT_API_AUTH_STRING"],
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        }
        words.append(f"--port={self.ports['4200']}")
        self.spawn("prefect", words, settings | self.quiet)

    def restart(self, name):
        end(self.processes[name])
        if name == "postgres":
            self.resume_postgres()
            self.restart("pooler")  # or it would refuse logins for a while
        else:
            getattr(self, f"start_{name}")()
            self.wait_for(*{name} - {"pooler"})

    def wait_for(self, *names):
        places = {"mlflow": ("5000", "health"), "prefect": ("4200", "api/health")}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def answers(name):
            assert self.processes[name].poll() is None, self.log(name)
            port, path = places.get(name, ("s3.port", "healthz"))
            try:
                return direct.open(f"http://{HOST}:{self.ports[port]}/{path}").status == 200
            except OSError:
                return False

        for name in names:
            eventually(lambda name=name: answers(name), 300)

    @property
    def s3(self):
        keys = {
            key.lower(): self.aws[key] for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
        }
        return boto3.client(
            "s3", endpoint_url=self.aws["AWS_ENDPOINT_URL"], region_name="us-east-1", **keys
        )

    def upload(self, key, content):
        self.s3.put_object(Bucket=BUCKET, Key=key, Body=content)
        return f"s3://{BUCKET}/{key}"
