"""The pages and the JSON API in Airflow's API server. They call the same service as the commands do."""
