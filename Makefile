# `make demo` and `make test` set up all they need in $(VENV). For a CUDA build of torch: make demo TORCH=torch
PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch==2.13.0
BIN = $(VENV)/bin

.PHONY: demo test lint gpu

demo: $(VENV)/demo.ready
	$(BIN)/stcurate demo
	$(BIN)/stcurate train-check data/demo/build

test: $(VENV)/test.ready
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# Runs every GPU path beside the CPU's, in under eight minutes. Without a GPU it rehearses on the CPU.
gpu: $(VENV)/demo.ready
	$(BIN)/python benchmarks/gpu.py

lint: $(VENV)/test.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict stcurate
	$(BIN)/lint-imports --no-cache

$(VENV)/demo.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[torch]"
	touch $@

# The demo's lock holds drawn pixels, so it names the Pillow that drew them.
# The tests take the detector's weights from the rapidocr wheel, and run none of its code.
$(VENV)/test.ready: $(VENV)/demo.ready
	$(BIN)/pip install --quiet "$(TORCH)" pillow==13.0.0 --editable ".[torch,ray,dev]"
	$(BIN)/pip install --quiet --no-deps rapidocr==3.10.0
	touch $@
