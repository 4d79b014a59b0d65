"""What Airflow's provider discovery reads. It must import nothing of Airflow."""

from typing import Any

_DIRAC_FIELDS = {
    "rms_url": ("ReqManager URL", "https://HOST:8443/RequestManagement/TornadoReqManager"),
    "catalogue_url": ("File Catalog URL", "https://HOST:8443/DataManagement/TornadoFileCatalog"),
    "cert": ("Certificate or proxy", "The path of a PEM file, on every Airflow host"),
    "key": ("Private key", "The path of an unencrypted PEM file, if the certificate's file has no key"),
    "ca": ("CA certificates", "A PEM file or a hashed directory; by default, the system's"),
    "group": ("DIRAC group", "By default, the proxy's group or the user's default group"),
}


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "parcelflow",
        "name": "parcelflow",
        "description": "Bulk file replication, staging and removal",
        "filesystems": ["parcelflow.airflow.filesystem"],
        "connection-types": [
            {
                "connection-type": "dirac",
                "hook-class-name": "parcelflow.airflow.hook.DiracHook",
                "hook-name": "DIRAC",
                "conn-fields": {
                    key: {"label": label, "description": description, "schema": {"type": ["string", "null"]}}
                    for key, (label, description) in _DIRAC_FIELDS.items()
                },
                "ui-field-behaviour": {"hidden-fields": ["host", "schema", "login", "password", "port"]},
            }
        ],
    }
