PYTHON ?= python3
BIN := .venv/bin
EXTRAS := dev,datasets,joblib,optuna,serve,spacy,submitit,tensorboard,transformers,triton
INSTALL_SOURCE ?= .
GPU_PYTEST = $(PYTHON) -m pytest --quiet --tb=short --disable-warnings

# Compiling only the modules that get imported, on first use, halves the time of an install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-unit test-slow test-install test-gpu docs lint format clean

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[$(EXTRAS)]"
	touch $@

demo: install
	run=runs/demo_$$(date +%Y-%m-%d_%H-%M-%S) && \
	$(BIN)/python -m seqtag task=ner run_dir=$$run && \
	$(BIN)/python -m seqtag predict $$run --text "Ada flew to Oslo."

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test:
	$(MAKE) --jobs 2 test-install install
	$(MAKE) --jobs 2 lint test-unit

test-unit: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

test-slow: install
	$(BIN)/pytest --numprocesses 2 -m slow

# What a new user gets: no extras, and the newest version of each dependency but torch.
test-install:
	$(PYTHON) -m venv --clear .venv-plain
	.venv-plain/bin/python -m pip install --quiet --no-compile $$(grep ^torch== constraints.txt) "$(INSTALL_SOURCE)"
	.venv-plain/bin/python tests/check_plain_install.py

# In the environment of PYTHON, which has the machine's own build of torch. Each part runs even if another fails.
test-gpu: export PYTHONPATH := $(CURDIR)/src:$(CURDIR)/tests:$(PYTHONPATH)
test-gpu:
	$(PYTHON) -c "import torch; assert torch.cuda.is_available(), 'torch sees no GPU'"
	status=0; \
	$(GPU_PYTEST) tests/test_cuda.py -k "not graph" || status=1; \
	SEQTAG_CRF_KERNEL=triton SEQTAG_TEST_DEVICE=cuda \
		$(GPU_PYTEST) tests/test_crf.py tests/test_span_losses.py -m any_kernel || status=1; \
	$(GPU_PYTEST) tests/test_cuda.py -k graph || status=1; \
	$(PYTHON) benchmarks/gpu.py || status=1; \
	exit $$status

docs: install
	$(BIN)/python docs/generate_api_reference.py
	$(BIN)/python docs/generate_format_table.py

format: install
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

clean:
	rm -rf .venv .venv-plain dist .*_cache
