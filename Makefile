PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt

# Tests and Airflow start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo ui test test-long lint test-services test-airflows bench chaos proto

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
	$(INSTALL) --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/parcelflow demo

# The checkout is itself a project. Its sample files are written once.
data: | install
	$(BIN)/python -m parcelflow.sandbox.samples

ui: install data
	exec $(BIN)/parcelflow ui

test: install
	$(BIN)/pytest --numprocesses=auto --dist=loadgroup

test-long: install
	$(BIN)/pytest --numprocesses=auto --dist=loadgroup -m 'long and not services'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.services/installed: tests/servers/install.sh tests/servers/dirac/requirements.txt | install
	tests/servers/install.sh
	touch $@

.venv/services: .venv/installed .services/installed
	$(INSTALL) --editable '.[dev,services]'
	touch $@

test-services: .venv/services
	$(BIN)/pytest --numprocesses=2 --dist=loadgroup -m services

# The oldest Airflow that we accept, and the newest that there is. `make -j2` tries them side by side.
test-airflows: test-airflow-3.3.0 test-airflow-3.4.0b2

# Airflow chooses its own core, task SDK and aiosqlite. All else keeps its pin.
test-airflow-%: install
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .services/airflow-$*
	grep -Ev '^(apache-airflow(-core|-task-sdk)?|aiosqlite)==' constraints.txt > .services/airflow-$*/constraints.txt
	$(BIN)/uv pip install --quiet --python .services/airflow-$* --constraint .services/airflow-$*/constraints.txt \
	    --prerelease=allow --editable . apache-airflow==$* pytest hypothesis
	.services/airflow-$*/bin/pytest --quiet tests/airflow/test_dags.py tests/web/test_forms.py tests/web/test_rights.py
	.services/airflow-$*/bin/parcelflow demo > /dev/null

bench: .venv/services
	$(BIN)/python -m benchmarks

chaos: .venv/services
	$(BIN)/pytest --numprocesses=auto --dist=worksteal -m chaos -rP

# With an old protoc, because generated code refuses any protobuf library older than the one that it came with.
proto:
	$(PYTHON) -m venv .services/protoc
	.services/protoc/bin/python -m pip install --quiet grpcio-tools==1.74.0
	cd plugins && ../.services/protoc/bin/python -m grpc_tools.protoc --proto_path=. --python_out=. --pyi_out=. \
	    parcelflow/receipts/receipt.proto

# Secrets for docker-compose.yaml.
.env:
	umask 077; echo "AIRFLOW_UID=$$(id -u)" > $@
	for name in API_SECRET JWT_SECRET MYSQL_PASSWORD REDIS_PASSWORD; do \
	    echo "$$name=$$($(PYTHON) -c 'import secrets; print(secrets.token_hex(32))')" >> $@; done
	echo "FERNET_KEY=$$($(PYTHON) -c 'import secrets; print(secrets.token_urlsafe(32))')=" >> $@
