# Each target sets up .venv first, from the versions pinned in requirements.txt.
PYTHON_VERSION := $(shell cat .python-version)
# Run the preferred interpreter to detect it, because a pyenv shim exists even if its version is not selected.
PYTHON ?= $(shell python$(PYTHON_VERSION) -c '' 2>/dev/null && echo python$(PYTHON_VERSION) || echo python3)
BIN = .venv/bin
PIP = $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint kafka bench soak models lock

demo: .venv/.run
	@$(BIN)/grb-trigger demo $(ARGS)

test: .venv/.dev
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: .venv/.run
	@$(BIN)/python -m trigger.kafka.local_broker $(ARGS)

bench: .venv/.bench
	@$(BIN)/python -m benchmarks $(ARGS)

soak: .venv/.dev
	$(BIN)/python -m tests.trigger.service.soak $(ARGS)

models: .venv/.run
	$(BIN)/grb-trigger dataset --out .venv/windows.npz
	for name in fp-pegasos dr-qnn classical; do \
	  $(BIN)/grb-trigger train .venv/windows.npz --model $$name --hours 240 --out models/shipped/$$name.npz || exit; done

lock: .venv/.run
	$(PIP) uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version $(PYTHON_VERSION) --no-header \
	  --no-annotate --quiet --output-file requirements.txt $(ARGS)

$(BIN)/python:
	@$(PYTHON) scripts/check_toolchain.py
	$(PYTHON) -m venv .venv || { rm -r .venv; exit 1; }

.venv/.run: pyproject.toml requirements.txt | $(BIN)/python
	@$(BIN)/python scripts/check_toolchain.py
	@echo "Installing into .venv; this takes a minute or two, once."
	$(PIP) --constraint requirements.txt --editable .
	@touch $@

.venv/.dev: .venv/.run
	$(PIP) --constraint requirements.txt --editable '.[dev]'
	@touch $@

.venv/.bench: .venv/.dev
	$(PIP) --constraint requirements.txt --editable '.[bench]'
	@touch $@
