"""`heldonce schedule`: a flow served as a Prefect deployment."""

import argparse
import re
from contextlib import nullcontext
from importlib import import_module

from pydantic import ValidationError

from heldonce.adapters.quiet import loading, without_secrets
from heldonce.api.running import request_of
from heldonce.errors import ProtocolError
from heldonce.protocols.digest import digest_of
from heldonce.protocols.protocol import name_of, origin_of
from heldonce.study.monitor.attendance import watched_study
from heldonce.study.monitor.fresh_rows import monitor_of
from heldonce.study.ownership import find_study
from heldonce.study.serve.maintenance import require_maintainable
from heldonce.study.serve.outbox import address_in, notify_variable
from heldonce.tasks.embedded import prefect_server
from heldonce.tasks.server import connected, has_users_server


def run(args: argparse.Namespace) -> None:
    with loading():
        from prefect import serve
        from prefect.client.schemas.schedules import CronSchedule
        from prefect.settings import get_current_settings
        from prefect.types.entrypoint import EntrypointType
    try:
        schedule = CronSchedule(cron=args.cron, timezone=args.timezone)
    except ValidationError:
        raise ProtocolError(
            f"`{args.cron}` in `{args.timezone}` is no schedule. Give five cron fields, such as "
            "'0 6 * * mon', and a zone such as Europe/Oslo."
        ) from None
    request = request_of(args.protocol)
    parameters: dict[str, object] = {"protocol_path": str(origin_of(request.protocol).path)}
    # A fault is better told now than by a failed run in the night.
    with request.active():
        if args.flow == "evaluate":
            parameters |= {"fresh": True, "yes": True}
            study = find_study(request)
        else:
            (require_maintainable if args.flow == "maintain" else monitor_of)(request.protocol)
            if variable := notify_variable(request.protocol):
                address_in(variable)
            study = watched_study(request)
    # Prefect replaces a deployment of the same name, and two studies may share theirs.
    own = digest_of([study and study.id, parameters["protocol_path"]])[:6]
    flow = getattr(import_module(f"heldonce.flows.{args.flow}"), args.flow)
    ours = nullcontext() if has_users_server() else prefect_server(request.store, pages=True)
    with ours as server, connected(request.store, server):
        deployment = flow.to_deployment(
            re.sub(r"[/%&<>]", "-", f"{name_of(request.protocol)}-{own}"),
            schedules=[schedule],
            parameters=parameters,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        pages = without_secrets(str(get_current_settings().api.url)).removesuffix("/api")
        print(
            f"Serving {args.flow} on '{args.cron}' ({args.timezone}). Stop with Ctrl-C.\n"
            f"Runs: {pages}",
            flush=True,
        )
        serve(deployment, limit=1, print_starting_message=False)
