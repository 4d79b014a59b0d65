# Airflow with the Celery executor, Redis, MySQL and two workers. See docs/production.md.
#   make .env data && docker compose up --build
name: parcelflow

x-airflow: &airflow
  image: parcelflow-airflow
  pull_policy: never
  user: "${AIRFLOW_UID:?run make .env}:0"
  restart: unless-stopped
  environment:
    AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run make .env}
    AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run make .env}
    AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run make .env}@redis:6379/0
    AIRFLOW__CORE__AUTH_MANAGER: airflow.api_fastapi.auth.managers.simple.simple_auth_manager.SimpleAuthManager
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__EXECUTOR: CeleryExecutor
    AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run make .env}
    AIRFLOW__CORE__LOAD_EXAMPLES: "False"
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: mysql+mysqldb://airflow:${MYSQL_PASSWORD:?run make .env}@mysql/airflow
    PARCELFLOW_DATABASE_URL: mysql://airflow:${MYSQL_PASSWORD}@mysql/parcelflow
    PARCELFLOW_PROJECT: /opt/airflow
  volumes:
    - ./dags:/opt/airflow/dags:ro
    - ./include:/opt/airflow/include:ro
    - ./data:/opt/airflow/data
    - logs:/opt/airflow/logs
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  mysql:
    image: mysql:8.4
    restart: unless-stopped
    environment:
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
      MYSQL_DATABASE: airflow
      MYSQL_USER: airflow
      MYSQL_PASSWORD: ${MYSQL_PASSWORD}
    configs:
      - {source: second_database, target: /docker-entrypoint-initdb.d/parcelflow.sql}
    volumes: ["mysql:/var/lib/mysql"]
    healthcheck: {test: [CMD, mysqladmin, ping, --host=127.0.0.1], interval: 5s, retries: 60}

  redis:
    image: redis:7.2
    restart: unless-stopped
    command: [redis-server, --requirepass, "${REDIS_PASSWORD}"]
    environment: {REDISCLI_AUTH: "${REDIS_PASSWORD}"}
    healthcheck: {test: [CMD, redis-cli, ping], interval: 5s, retries: 60}

  migrate:
    <<: *airflow
    build:
      context: .
      dockerfile_inline: |
        FROM apache/airflow:3.3.2-python3.11
        COPY --chown=airflow:0 . /tmp/parcelflow
        RUN pip install --no-cache-dir apache-airflow==3.3.2 '/tmp/parcelflow[mysql]' && rm -r /tmp/parcelflow
    restart: "no"
    command: [bash, -c, airflow db migrate && parcelflow db upgrade]
    depends_on:
      mysql: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: api-server
    ports: ["127.0.0.1:8080:8080"]

  scheduler: {<<: *airflow, command: scheduler}
  dag-processor: {<<: *airflow, command: dag-processor}
  triggerer: {<<: *airflow, command: triggerer}
  worker-1: {<<: *airflow, command: celery worker --concurrency 4}
  worker-2: {<<: *airflow, command: celery worker --concurrency 4}

configs:
  second_database:
    content: CREATE DATABASE parcelflow; GRANT ALL ON parcelflow.* TO airflow;

volumes:
  logs:
  mysql:
