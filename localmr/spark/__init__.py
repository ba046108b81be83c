"""The same tasks on Apache Spark, which schedules them, moves their blocks and retries them."""

from contextlib import ExitStack

from localmr.cluster.engine import ENGINES, Cluster, EngineKind
from localmr.history.events import History
from localmr.plan.options import Options
from localmr.storage.workspace import Workspace


def _start(
    name: str, options: Options, history: History, workspace: Workspace, resources: ExitStack
) -> Cluster:
    from localmr.spark.session import require_spark

    require_spark(options)
    from localmr.spark.stages import SparkCluster

    return SparkCluster(name, options, history, workspace.new_path("modules"), resources)


ENGINES["spark"] = EngineKind(_start, is_one_machine=False)
