"""The assets through which a transformation starts other DAGs."""

from airflow.sdk import Asset


def landed_asset(transformation: str) -> Asset:
    """Return the asset that is updated when the transformation's files have landed.

    The event's extra has the files and bytes, by storage element. `ParcelflowHook.landed` names the files.
    """
    return Asset(f"parcelflow/{transformation}/landed")


def completed_asset(transformation: str) -> Asset:
    return Asset(f"parcelflow/{transformation}/completed")
