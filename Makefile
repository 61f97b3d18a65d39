PYTHON ?= python3
VENV ?= .venv
# Requirements to try in place of the tested versions, such as PINS="apache-airflow==3.2.*".
PINS ?=
CONSTRAINTS ?= $(if $(PINS),/dev/null,constraints/default.txt)
OVERRIDES ?= $(wildcard $(CONSTRAINTS:.txt=.overrides))
WRITES ?= 200
FAULTS ?= 10000
NEWEST_PYTHON := .work/python3.13/bin/python
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
INSTALL = $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
	--constraints $(CONSTRAINTS) --build-constraints $(CONSTRAINTS) $(OVERRIDES:%=--overrides %) \
	--editable '.[agent,parquet,server]' $(PINS:%='%')

.PHONY: demo ui test test-older test-3.3 test-3.2 test-3.1 test-next test-faults test-peers test-installed test-cluster test-model bench lint constraints

demo: $(INSTALLED)
	@$(BIN)/python -m demo.run_examples

ui: $(INSTALLED)
	@exec $(BIN)/python -m demo.ui

test: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 --dist loadgroup $(ARGS)

test-older: test-3.3 test-3.2 test-3.1

test-3.3:
	$(MAKE) test VENV=.venv-3.3 CONSTRAINTS=constraints/airflow-3.3.txt ARGS="-m by_version $(ARGS)"

# On the newest Python.
test-3.2: $(NEWEST_PYTHON)
	$(MAKE) test VENV=.venv-3.2 CONSTRAINTS=constraints/airflow-3.2.txt PYTHON=$< ARGS="-m 'by_version or cheap' $(ARGS)"

# With the lowest version of each requirement.
test-3.1:
	$(MAKE) test VENV=.venv-oldest CONSTRAINTS=constraints/oldest.txt ARGS="-m 'by_version or cheap or on_oldest' $(ARGS)"

# A new environment each time, since an installed Airflow would satisfy the overrides.
test-next:
	rm -rf .venv-next
	$(MAKE) test VENV=.venv-next CONSTRAINTS=/dev/null OVERRIDES=constraints/next.overrides

test-faults: $(INSTALLED)
	FAULT_WRITES=$(FAULTS) FAULT_HISTORIES=$(FAULTS) FAULT_NIGHTS=100 $(BIN)/python -m pytest tests/faults $(ARGS)

test-peers: $(INSTALLED)
	tests/peers/install $(BIN)/uv
	$(BIN)/python -m pytest -n 2 --dist loadgroup -m peers $(ARGS)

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

$(NEWEST_PYTHON):
	micromamba create --quiet --yes --prefix "$(CURDIR)/.work/python3.13" --channel conda-forge python=3.13

# uv installs Airflow in seconds, where pip takes minutes.
$(BIN)/uv: $(filter-out /dev/null,$(CONSTRAINTS))
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint $(CONSTRAINTS) uv
	touch $@
