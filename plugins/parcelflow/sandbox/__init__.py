"""A private Airflow and an example project, for `parcelflow ui`, `init` and `demo`."""
