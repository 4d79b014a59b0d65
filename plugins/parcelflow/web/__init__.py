"""The pages in Airflow's web UI. They read counters and indexes only, and call the same engine as the commands."""
