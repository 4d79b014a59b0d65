"""Shows broken YAML files as an Airflow import error, while the other DAGs keep running."""

from parcelflow.airflow import check_dags

check_dags(globals(), "transformations", "../include/installation.yaml")
