"""Reading the study, checking it and freezing its split."""

from heldonce.study import study
from heldonce.study.plan import freeze
from heldonce.tasks.engine import task

read_study = task("read study", study.read_study, "Reading the data")
check_contract = task("check contract", freeze.checked_plan, "Checking the contract", is_work=True)
freeze_split = task("freeze split", freeze.freeze_split)
