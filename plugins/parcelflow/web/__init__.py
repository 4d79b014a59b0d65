"""The pages in Airflow's web UI. They read counters and indexes only, and call the same service as the commands."""
