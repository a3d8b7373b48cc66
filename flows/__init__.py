"""The order of the steps. Each module's `method` is its Prefect flow, under the module's name.

`--no-prefect` calls the same `method` directly.
"""
