"""One Airflow DAG for each file in transformations/, and the housekeeping DAG."""

from parcelflow.airflow import load_dags

load_dags(globals(), "transformations", "../include/installation.yaml")
