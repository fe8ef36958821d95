# Every target makes .venv first when it is missing. `make install TORCH=cuda` takes the CUDA build of torch.
PYTHON ?= python3
TORCH ?= cpu
TORCH_VERSION := 2.13.0
BIN := .venv/bin
INSTALLED := .venv/installed
DEMO_OUT ?= runs/demo-$(shell date +%Y%m%d-%H%M%S)

.PHONY: install demo test lint

install: $(if $(filter cuda,$(TORCH)),.venv/installed-cuda,$(INSTALLED))

# On Linux pip's default torch is a CUDA build of several GB. Where pip is offered no CPU build, uv knows where it is.
# A torch that is already there stays, so that a change to setup.cfg does not undo `TORCH=cuda`.
$(INSTALLED): setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip show -q torch 2>/dev/null \
		|| $(BIN)/pip install -q torch==$(TORCH_VERSION)+cpu 2>/dev/null \
		|| { $(BIN)/pip install -q uv && $(BIN)/uv pip install --python $(BIN)/python --torch-backend cpu torch==$(TORCH_VERSION); }
	$(BIN)/pip install -q -e ".[dev]"
	touch $@

.venv/installed-cuda: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip uninstall -q -y torch
	$(BIN)/pip install -q -e ".[dev]"
	touch $@ $(INSTALLED)

demo: install
	$(BIN)/icrl train --task blocked-half-cheetah --steps 1500000 --out $(DEMO_OUT)

test: install
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy icrl
	$(BIN)/lint-imports
