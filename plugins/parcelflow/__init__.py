"""Bulk file replication, staging and removal on Apache Airflow."""
