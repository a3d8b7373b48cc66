"""Asking the team's services. It is apart from `plan`, whose imports `monitor` does not need."""

from heldonce.study import services
from heldonce.tasks.engine import task

require_services = task("ask services", services.require_services)
