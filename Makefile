# .python-version is the newest Python for which onnxruntime has a build. A gateway's own may be as old as 3.11.
NEWEST := $(shell cat .python-version)
PYTHON ?= $(shell command -v python$(NEWEST) || echo python3)
SEED ?= 1
MODEL ?= plugins/arpwarden_plugins/detectors/claims.onnx
BIN := .venv/bin

.PHONY: demo demo-live test lint model lock

demo: .venv/run
	@$(BIN)/arpwarden replay demo/ward.pcap demo/attacks.pcap

demo-live: .venv/run
	@$(BIN)/python -m lab.demo

test: .venv/dev
	$(BIN)/pytest -n 3 --dist loadgroup --no-loadscope-reorder

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/mypy plugins/examples/*/arpwarden_*.py

model: .venv/dev
	rm -rf build/lans
	$(BIN)/arpwarden simulate build/lans --networks 16000 --seed 42
	$(BIN)/arpwarden train build/lans --seed $(SEED) --false-alarm-budget 0.0004 -o $(MODEL)

-include */rules.mk

# Needs uv. The locks hold versions and hashes, and no addresses.
COMPILE := uv pip compile --quiet --upgrade --universal --python-version 3.11 --generate-hashes --no-header pyproject.toml
lock:
	$(COMPILE) --extra pyshark --extra dask --group dev -o locks/dev.txt
	$(COMPILE) --constraint locks/dev.txt -o locks/run.txt
	$(COMPILE) --group packaging --constraint locks/run.txt -o locks/packaging.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; 11 <= sys.version_info.minor <= $(NEWEST:3.%=%) or sys.exit("arpwarden needs Python 3.11 to $(NEWEST): set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/run .venv/dev: .venv/%: locks/%.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --require-hashes -r $<
	$(BIN)/pip install --quiet --no-deps --editable .
	@touch $@
