"""Deciding whether to retrain, and recording what came of it."""

from heldonce.study.look import fresh
from heldonce.study.serve import maintenance
from heldonce.tasks.engine import task

find_unfinished = task("find unfinished look", fresh.unfinished_study)
reason_not_to = task("ask whether to retrain", maintenance.reason_not_to)
record_step = task("record step", maintenance.record_step)
