"""The commands and their flags. Nothing heavy is imported until one runs."""

import argparse
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from typing import Any, NoReturn

import heldonce
from heldonce.cli import compare
from heldonce.errors import ProtocolError

_FLAGS: dict[str, dict[str, Any]] = {
    "yes": {"action": "store_true", "help": "do not ask before the look"},
    "gate": {"action": "store_true", "help": "exit 5 unless the result is fit to ship or keep"},
    "fresh": {"action": "store_true", "help": "retrain on all known rows; hold out the new ones"},
    "as_of": {"metavar": "T", "help": "the time up to which windows are due (default: now)"},
    "renew": {
        "action": "store_true",
        "help": "resolve all incidents, and judge only what comes next",
    },
    "why": {"metavar": "TEXT", "required": True, "help": "the reason, which stays in the record"},
    "until": {"metavar": "DATE", "help": "when it opens again, if it still stands"},
    "accept": {"action": "store_true", "help": "the change is meant to last: make it the normal"},
    "reuse": {"metavar": "WHY", "help": "look at a used holdout; the result is marked for good"},
    "resplit": {"metavar": "WHY", "help": "allow a split other than the frozen one"},
    "workers": {
        "metavar": "N",
        "type": int,
        "help": "processes that fit (default: one for small work, else all cores)",
    },
    "report": {"metavar": "FILE", "help": "write one page for all studies"},
    "out": {"metavar": "FILE", "help": "write a copy, as .md or .html"},
    "prometheus": {"metavar": "FILE", "help": "write gauges in Prometheus's text format"},
    "dask": {"metavar": "ADDRESS", "help": "fit on the Dask cluster with this scheduler"},
    "prefect": {
        "dest": "prefect",
        "action": "store_false",
        "help": "run the same steps without a flow run or a server",
    },
}


class _Once(argparse.Action):
    """Stores a flag's value. argparse would silently keep the last of several."""

    def __call__(self, parser: Any, found: Any, value: Any, flag: str | None = None) -> None:
        given = vars(found).setdefault("given", set())
        if self.dest in given:
            parser.error(f"{flag} is given twice, and takes one value. Keep one")
        given.add(self.dest)
        setattr(found, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **keys: Any) -> None:
        super().__init__(**keys)
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        raise ProtocolError(f"{self.prog}: {message}. See `{self.prog} --help`.")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"heldonce {version('heldonce')}")
        parser.exit()


def parser() -> argparse.ArgumentParser:
    root = _Parser(
        prog="heldonce",
        description="Evaluate models: a data contract, nested CV and one look at the holdout.",
        epilog="Start with `heldonce demo`.",
        allow_abbrev=False,
    )
    root.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = root.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, summary: str, run: Callable[[Any], Any], *, json: bool = True
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(run=run)
        if json:
            added.add_argument("--json", action="store_true", help="print the result as JSON")
        return added

    def protocol_command(name: str, summary: str, *flags: str, optional: bool = False) -> None:
        def run(args: argparse.Namespace) -> Any:
            return getattr(heldonce, name)(
                args.protocol, **{flag: getattr(args, flag) for flag in flags}
            )

        added = command(name, summary, run)
        added.add_argument(
            "protocol", nargs="?" if optional else None, help="the protocol's YAML file"
        )
        for flag in flags:
            if flag == "id":
                added.add_argument(
                    "id", nargs="?", help="the incident (default: all that are open)"
                )
                continue
            word = "no-prefect" if flag == "prefect" else flag.replace("_", "-")
            added.add_argument(f"--{word}", **_FLAGS[flag])

    demo = command("demo", "write an example to a folder, and evaluate it", _later("demo"))
    demo.add_argument(
        "name",
        nargs="?",
        default="digits",
        help="digits (the default), cancer, diabetes, drift, forecast, leakage or loop",
    )
    demo.add_argument("--dir", help="the folder (default: heldonce-demo)")
    init = command("init", "write a starter protocol for a table", _init)
    init.add_argument("data", help="the table")
    init.add_argument("--target", required=True, metavar="COL", help="the column to predict")
    init.add_argument("--event", metavar="COL", help="for survival: true where the event was seen")
    init.add_argument("--at", metavar="T", type=float, help="for survival: the horizon")
    init.add_argument("--group", metavar="COL", help="rows that belong together, as a patient's do")
    init.add_argument("--site", metavar="COL", help="a few large clusters, such as hospitals")
    init.add_argument("--time", metavar="COL", help="when each row happened")
    init.add_argument("--horizon", metavar="N", type=int, help="for a forecast: the steps ahead")
    init.add_argument("--series", metavar="COL", help="for a forecast: names each row's series")
    init.add_argument(
        "--out", metavar="P", help="the file to write (default: DATA's name, as .yaml)"
    )
    init.add_argument(
        "--read",
        action="append",
        type=compare.pair,
        metavar="KEY=VALUE",
        help="a `data:` key, or time_format",
    )
    protocol_command("check", "check the protocol, contract and split; records nothing", "resplit")
    protocol_command(
        "develop",
        "freeze the split and rank the candidates by nested CV",
        "gate",
        "resplit",
        "workers",
        "dask",
        "prefect",
    )
    protocol_command(
        "evaluate",
        "develop, then score the holdout once",
        "yes",
        "gate",
        "fresh",
        "reuse",
        "resplit",
        "workers",
        "dask",
        "prefect",
    )
    compare.add_arguments(
        command("compare", "intervals and a verdict for ready-made predictions", compare.run)
    )
    protocol_command(
        "monitor",
        "score each window of fresh data that is due",
        "as_of",
        "gate",
        "renew",
        "prefect",
    )
    protocol_command(
        "maintain",
        "monitor, and after a fall retrain, judge and promote",
        "as_of",
        "gate",
        "prefect",
    )
    protocol_command("ack", "acknowledge an incident", "id", "why", "until", "accept")
    protocol_command("rollback", "put the previous model back in service", "why")
    schedule = command(
        "schedule", "serve a flow on a cron schedule", _later("schedule"), json=False
    )
    schedule.add_argument("protocol", help="the protocol's YAML file")
    schedule.add_argument("--cron", required=True, metavar="EXPR", help="such as '0 6 * * mon'")
    schedule.add_argument(
        "--flow",
        choices=["monitor", "maintain", "evaluate"],
        default="monitor",
        help="evaluate runs as --fresh",
    )
    schedule.add_argument("--timezone", default="UTC", metavar="Z", help="of the cron expression")
    protocol_command(
        "status",
        "show what serves and what is wrong, the worst first",
        "report",
        "prometheus",
        "gate",
        optional=True,
    )
    protocol_command("card", "write the model card of the model in service", "out")
    protocol_command("verify", "recompute digests and scores, and compare them with MLflow")
    protocol_command("scrub", "remove what release 0.2 logged of the data", optional=True)
    command("ui", "serve MLflow's and Prefect's pages for this store", _later("ui"), json=False)
    return root


def _init(args: argparse.Namespace) -> Any:
    from heldonce.comparing.files import read_options

    roles = {
        name: getattr(args, name)
        for name in ("target", "event", "at", "group", "site", "time", "series", "horizon", "out")
    }
    return heldonce.init(args.data, read=read_options(args.read), **roles)


def _later(module: str) -> Callable[[argparse.Namespace], Any]:
    return lambda args: import_module(f"heldonce.cli.{module}").run(args)
