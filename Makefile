PYTHON ?= python3
VENV ?= .venv
# Extra requirements, such as PINS="apache-airflow==3.1.8".
PINS ?=
WRITES ?= 200
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
INSTALL = $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[agent,server]' $(PINS:%='%')

.PHONY: demo ui test test-peers test-installed test-cluster bench lint

demo: $(INSTALLED)
	@$(BIN)/python -m demo.run_examples

ui: $(INSTALLED)
	@exec $(BIN)/python -m demo.ui

test: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 --dist loadgroup $(ARGS)

test-peers: $(INSTALLED)
	tests/peers/install $(BIN)/uv
	$(BIN)/python -m pytest -m peers $(ARGS)

test-installed: $(INSTALLED)
	$(BIN)/python -m pytest -m installed $(ARGS)

test-cluster: $(INSTALLED)
	tests/cluster/install
	$(INSTALL) --group cluster
	WRITES=$(WRITES) $(BIN)/python -m pytest -m cluster $(ARGS)

# ARGS names some of the benchmarks; without it all run.
bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# uv installs Airflow in seconds, where pip takes minutes.
$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(INSTALL) --group test --group lint
	touch $@
