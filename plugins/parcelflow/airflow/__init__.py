"""parcelflow as an Airflow provider.

Airflow imports this package while it is itself being imported, so the names here load on first use.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "factory": ("load_dags", "check_dags"),
    "hook": ("ParcelflowHook",),
    "operators": ("FeedOperator", "PackOperator", "DispatchOperator", "TransferOperator"),
    "closing": ("CloseOperator",),
    "assets": ("landed_asset", "completed_asset"),
    "notifying": ("AlertOperator",),
    "requests": ("StageOperator", "ReleaseOperator", "MarkOperator", "PutOperator"),
    "sensors": ("PollSensor", "ReplicaSensor"),
}
__all__ = [name for names in _MODULES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
