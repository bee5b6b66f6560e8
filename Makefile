# Each target installs what it needs into $(VENV). The machine needs only Python 3.10 or later and a C compiler.

PYTHON ?= python3
VENV ?= .venv
CONFORMANCE ?= ../shared/conformance

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Without build isolation, pip and setup.py compile with the same headers and share their object files.
INSTALL_EDITABLE := $(INSTALL) --no-build-isolation --editable

.PHONY: demo test lint conformance build clean

demo: build
	$(BIN)/python examples/digits/demo.py

test: build $(VENV)/.extra-test
	$(BIN)/python -m pytest -q

lint: $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $$(find pyx -name '*.pyx' -o -name '*.pxd')
	$(BIN)/mypy

conformance: build $(VENV)/.extra-all
	@test -f "$(CONFORMANCE)/check.py" || { echo "$(CONFORMANCE) has no check.py: set CONFORMANCE" >&2; exit 1; }
	cd "$(CONFORMANCE)" && "$(abspath $(BIN))/python" -B check.py ops graphs checkpoints bench zoo

build: $(VENV)/.installed
	$(BIN)/python setup.py --quiet build_ext --inplace

clean:
	rm -rf build dist pkg/*.egg-info $(VENV)/.installed $(VENV)/.extra-*
	find pkg \( -name '*.so' -o -name '*.pyd' \) -delete

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(INSTALL) 'setuptools>=77' 'Cython>=3.1' 'numpy>=2'
	$(INSTALL_EDITABLE) .
	@touch $@

$(VENV)/.extra-%: $(VENV)/.installed
	$(INSTALL_EDITABLE) '.[$*]'
	@touch $@
