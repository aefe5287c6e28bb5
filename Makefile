PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip
INSTALLED := $(VENV)/.installed
CPU_TORCH := torch==2.13.0+cpu
PYTEST := pytest -n auto --maxprocesses 8 --dist worksteal
RECENT := -c "import sys; sys.exit(sys.version_info < (3, 11))"

.PHONY: train install test test-slow test-arm lint docs bench results kernels venv

train: $(INSTALLED)
	$(BIN)/rltool train agent=ppo env=CartPole-v1 $(ARGS)

install: $(INSTALLED)

test: kernels
	$(BIN)/$(PYTEST) $(ARGS)

test-slow: kernels
	$(BIN)/$(PYTEST) -m slow $(ARGS)

# The kernels against PyTorch on an emulated ARM. It needs Debian 12 on x86-64.
test-arm: $(INSTALLED)
	bash tests/backends/on_arm.sh $(BIN)/python \
		$(or $(ARGS),tests/backends/test_operations.py tests/backends/test_windows.py)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python docs/generate.py
	$(BIN)/python -m docs.api

bench: $(INSTALLED)
	$(BIN)/python benchmarks/run.py $(ARGS)

results: $(INSTALLED)
	$(BIN)/python benchmarks/learn.py $(ARGS)

# Compiled ahead of the tests, since otherwise each worker would compile its own. So would each
# process that a test starts compile rltool's bytecode, where PYTHONDONTWRITEBYTECODE is set.
kernels: $(INSTALLED)
	$(BIN)/python -m compileall -q rltool
	$(BIN)/python -c "from rltool.backends.native.library import load_library; load_library()"

$(INSTALLED): pyproject.toml
	$(MAKE) --no-print-directory venv
	$(PIP) install --editable ".[all]" --group dev
	touch $@

# A venv that is ready for rltool. On Linux, PyPI's torch brings gigabytes of CUDA libraries, so a
# machine with no NVIDIA GPU gets the CPU build first: from pip's own sources if they have it, and
# else from PyTorch's index. Anywhere else, PyPI's torch is the right one and comes with rltool.
venv:
	@if ! $(BIN)/python $(RECENT) 2>/dev/null; then \
		$(PYTHON) $(RECENT) || { \
			echo "rltool needs Python 3.11 or later. Name one: make PYTHON=python3.12" >&2; exit 1; }; \
		$(PYTHON) -m venv $$(test -f $(VENV)/pyvenv.cfg && echo --clear) $(VENV); \
	fi
	$(PIP) install --quiet "pip>=25.1"
	@if [ "$$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1 \
		&& ! $(PIP) show torch >/dev/null 2>&1; then \
		echo "Installing $(CPU_TORCH), since this machine has no NVIDIA GPU"; \
		$(PIP) install --quiet "$(CPU_TORCH)" 2>/dev/null \
		|| $(PIP) install "$(CPU_TORCH)" --index-url https://download.pytorch.org/whl/cpu; \
	fi
