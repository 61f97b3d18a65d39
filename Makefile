PYTHON ?= python3
VENV ?= .venv
# Requirements to try in place of the tested versions, such as PINS="apache-airflow==3.2.*".
PINS ?=
CONSTRAINTS ?= $(if $(PINS),/dev/null,constraints/default.txt)
OVERRIDES ?= $(wildcard $(CONSTRAINTS:.txt=.overrides))
WRITES ?= 200
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
INSTALL = $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
	--constraints $(CONSTRAINTS) --build-constraints $(CONSTRAINTS) $(OVERRIDES:%=--overrides %) \
	--editable '.[agent,parquet,server]' $(PINS:%='%')

.PHONY: demo ui test test-faults test-peers test-installed test-cluster test-model bench lint constraints

demo: $(INSTALLED)
	@$(BIN)/python -m demo.run_examples

ui: $(INSTALLED)
	@exec $(BIN)/python -m demo.ui

test: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 --dist loadgroup $(ARGS)

test-faults: $(INSTALLED)
	FAULT_WRITES=10000 $(BIN)/python -m pytest tests/faults $(ARGS)

test-peers: $(INSTALLED)
	tests/peers/install $(BIN)/uv
	$(BIN)/python -m pytest -m peers $(ARGS)

test-installed: $(INSTALLED)
	$(BIN)/python -m pytest -m installed $(ARGS)

test-cluster: $(INSTALLED)
	tests/cluster/install
	$(INSTALL) --group cluster
	WRITES=$(WRITES) $(BIN)/python -m pytest -m cluster $(ARGS)

test-model: $(INSTALLED)
	tests/model/install $(BIN)/python
	$(BIN)/python -m pytest -m model -s $(ARGS)

# ARGS names some of the benchmarks; without it all run.
bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

constraints: $(BIN)/uv
	constraints/renew $(BIN)/uv

$(INSTALLED): pyproject.toml $(BIN)/uv
	$(INSTALL) --group test --group lint
	touch $@

# uv installs Airflow in seconds, where pip takes minutes.
$(BIN)/uv: $(filter-out /dev/null,$(CONSTRAINTS))
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint $(CONSTRAINTS) uv
	touch $@
