# A target that needs .venv makes it first. `make install TORCH=cuda` takes the CUDA build of torch.
PYTHON ?= $(if $(wildcard .venv/installed),.venv/bin/python,python3)
TORCH ?= cpu
TORCH_VERSION := 2.13.0
LOWEST ?= build/lowest
LOWEST_TORCH ?= $(shell sed -n 's/^ *torch>=\([0-9.]*\).*/\1/p' setup.cfg)
BIN := .venv/bin
UV := $(BIN)/uv pip install -q --python $(BIN)/python
INSTALLED := .venv/installed
# Each worker has one core. Files start in the order that tests/conftest.py gives them.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
DEMO_OUT ?= runs/demo-$(shell date +%Y%m%d-%H%M%S)
# The install compiles nothing, which saves a minute. So Python must keep what it compiles on first use.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: python install demo test test-all install-lowest test-lowest lint docs lock image

install: $(if $(filter cuda,$(TORCH)),.venv/installed-cuda,$(INSTALLED))

# On Linux pip's default torch is a CUDA build of several GB. Where pip is offered no CPU build, uv knows where it is.
# A torch that is already there stays, so that a change to setup.cfg does not undo `TORCH=cuda`.
$(INSTALLED): setup.cfg
	$(MAKE) -s python
	$(BIN)/pip install -q uv
	$(BIN)/pip show -q torch 2>/dev/null \
		|| $(BIN)/pip install -q --no-compile --no-deps torch==$(TORCH_VERSION)+cpu 2>/dev/null \
		|| $(UV) --torch-backend cpu torch==$(TORCH_VERSION)
	$(UV) -e ".[dev]"
	touch $@

.venv/installed-cuda: setup.cfg
	$(MAKE) -s python
	$(BIN)/pip uninstall -q -y torch
	$(BIN)/pip install -q uv
	$(UV) torch==$(TORCH_VERSION) -e ".[dev]"
	touch $@ $(INSTALLED)

# A .venv that another Python made is made anew.
python:
	$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info[:2] <= (3, 14) or sys.exit("icrl needs Python 3.11 to 3.14, and $(PYTHON) is %d.%d. Name another, as in: make install PYTHON=python3.12" % sys.version_info[:2])'
	[ "$$($(BIN)/python -V 2>/dev/null)" = "$$($(PYTHON) -V)" ] && [ -x $(BIN)/pip ] || $(PYTHON) -m venv --clear .venv

demo: install
	$(BIN)/icrl train --task blocked-half-cheetah --steps 1500000 --out $(DEMO_OUT)

test: install
	$(PYTEST) -m "not slow"

test-all: install
	$(PYTEST)

# The floors of setup.cfg, in an environment of their own. As in .venv, a torch that is already there stays.
# Every other package is resolved anew, since uv would keep one that is installed above its floor.
install-lowest:
	[ -x $(LOWEST)/bin/pip ] || $(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/pip install -q uv
	$(LOWEST)/bin/pip show -q torch 2>/dev/null \
		|| $(LOWEST)/bin/pip install -q --no-compile --no-deps torch==$(LOWEST_TORCH)+cpu 2>/dev/null \
		|| $(LOWEST)/bin/uv pip install -q --python $(LOWEST)/bin/python --torch-backend cpu torch==$(LOWEST_TORCH)
	$(LOWEST)/bin/uv pip compile -q --python $(LOWEST)/bin/python setup.cfg --extra test --resolution lowest-direct \
		--no-header --no-annotate > $(LOWEST)/floors.txt
	grep -vE '^(torch==|nvidia-|cuda-|triton)' $(LOWEST)/floors.txt \
		| $(LOWEST)/bin/uv pip install -q --python $(LOWEST)/bin/python --no-deps -r - -e .

test-lowest: install-lowest
	OMP_NUM_THREADS=1 $(LOWEST)/bin/pytest -m "not slow"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy icrl
	$(BIN)/lint-imports

docs: install
	$(BIN)/mkdocs build

# For a machine with no Docker engine. `make image TORCH=cuda` builds the CUDA image.
image:
	docker/buildah.sh $(TORCH)

# The CPU's lock is the CUDA one without the GPU's packages.
lock: install
	echo torch==$(TORCH_VERSION) | $(BIN)/uv pip compile -q setup.cfg - --extra sb3 --extra ray --extra wandb --extra warp \
		--python-version 3.11 --python-platform x86_64-manylinux_2_36 --no-header --no-annotate -o docker/cuda.txt
	grep -vE '^(nvidia-|cuda-|triton|warp-lang|mujoco-warp)' docker/cuda.txt | sed 's/^torch==.*/&+cpu/' > docker/cpu.txt
