"""`heldonce schedule`: a flow served as a Prefect deployment."""

import argparse
import re
from importlib import import_module

from prefect import serve
from prefect.client.schemas.schedules import CronSchedule
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError

from heldonce.adapters.orchestration import orchestrated
from heldonce.adapters.quiet import without_secrets
from heldonce.api.running import request_of
from heldonce.errors import ProtocolError
from heldonce.protocols.protocol import name_of, origin_of
from heldonce.tasks.alarming import webhook_url
from heldonce.tasks.reference import last_look


def run(args: argparse.Namespace) -> None:
    try:
        schedule = CronSchedule(cron=args.cron, timezone=args.timezone)
    except ValidationError:
        raise ProtocolError(
            f"`{args.cron}` in `{args.timezone}` is no schedule. Give five cron fields, such as "
            "'0 6 * * mon', and a zone such as Europe/Oslo."
        ) from None
    request = request_of(args.protocol)
    parameters: dict[str, object] = {"protocol_path": str(origin_of(request.protocol).path)}
    if args.flow == "evaluate":
        parameters |= {"fresh": True, "yes": True}
    else:
        # Better told now than by a failed run in the night.
        with request.active():
            webhook_url(request.protocol)
            last_look(request)
    flow = getattr(import_module(f"heldonce.flows.{args.flow}"), args.flow)
    with orchestrated(request.store, scheduler=True):
        deployment = flow.to_deployment(
            re.sub(r"[/%&<>]", "-", name_of(request.protocol)),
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
