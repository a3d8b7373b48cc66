"""The kinds of task. Each module has a `KIND`, which `core/kind.py` finds by the task's name."""
