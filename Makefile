# Each target installs what it needs into .venv, the first time and whenever pyproject.toml changes.

PYTHON ?= python3
# The release that the tests are run with. Any from 2.11 on will do.
TORCH ?= torch==2.13.0
# Stubs refuse a runtime older than their generator, so this is the oldest grpcio that pyproject.toml allows.
GENERATOR := grpcio-tools==1.66.2

BIN := .venv/bin
PROTOS := $(wildcard protos/teletensor_protocol/v1/*.proto)
generate = .venv-stubs/bin/python -m grpc_tools.protoc -Iprotos \
	--python_out=$(1) --pyi_out=$(1) --grpc_python_out=$(1) $(PROTOS)

.PHONY: help demo test test-slow test-install lint stubs bench
.NOTPARALLEL:
.PRECIOUS: .venv/has-%

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

demo: .venv/has-demo ## Train a classifier of digits on a local server
	$(BIN)/python examples/digits.py

test: .venv/has-torch .venv/has-test ## Run the tests on both engines; ARGS go to pytest
	$(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)

test-slow: .venv/has-torch .venv/has-test ## Run the tests that need minutes or gigabytes
	$(BIN)/python -m pytest -m slow $(ARGS)

test-install: .venv/has-torch .venv/has-test ## Install from a wheel, from git and with the oldest dependencies, and use each
	$(BIN)/python -m pytest -n 2 -m slow tests/test_install.py $(ARGS)

lint: .venv/has-torch .venv/has-lint .venv-stubs/has-generator ## Check style, types, imports, protos and stubs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	rm -rf build/stubs && mkdir -p build/stubs
	$(call generate,build/stubs)
	@diff -rq -x '*.proto' -x '__*' build/stubs/teletensor_protocol/v1 protos/teletensor_protocol/v1 \
		|| { echo "The stubs are stale: run make stubs"; exit 1; }

stubs: .venv-stubs/has-generator ## Generate the Python stubs from the .proto files
	$(call generate,protos)

# OpenBLAS is to pick its kernels for this processor, whatever the shell has pinned.
bench: .venv/has-torch .venv/has-bench ## Measure; ARGS go to python -m benchmarks
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-torch: | $(BIN)/python
	$(BIN)/python -m pip install --quiet '$(TORCH)'
	@touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

.venv-stubs/has-generator: Makefile
	$(PYTHON) -m venv .venv-stubs
	.venv-stubs/bin/python -m pip install --quiet '$(GENERATOR)'
	@touch $@
