"""What every forked command would otherwise do for itself. It must start no thread."""

import gc
import tempfile
from importlib import import_module

from heldonce.adapters.quiet import configure_frameworks

gc.disable()
configure_frameworks()
for name in (
    "heldonce.cli",
    "heldonce.flows.evaluate",
    "heldonce.flows.monitor",
    "heldonce.api.running",
    "heldonce.report.render.terminal",
    "prefect.main",
    "prefect.flow_engine",
    "prefect.task_engine",
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.store.model_registry.sqlalchemy_store",
    "psycopg",
    "s3fs",
    "boto3",
):
    import_module(name)
import_module("sqlalchemy.orm").configure_mappers()
with tempfile.TemporaryDirectory() as folder:
    # The first model that MLflow saves takes a second, in which it lists the installed packages.
    import_module("mlflow.pyfunc").save_model(
        f"{folder}/model", loader_module="none", pip_requirements=["numpy"]
    )
gc.freeze()
gc.enable()
