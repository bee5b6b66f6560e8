# Each target installs what it needs into $(VENV). The machine needs only Python 3.10 or later and a C compiler.

PYTHON ?= python3
VENV ?= .venv
CONFORMANCE ?= ../shared/conformance

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Without build isolation, pip and setup.py compile with the same headers and share their object files.
INSTALL_EDITABLE := $(INSTALL) --no-build-isolation --editable

# The folders of conformance cases that must pass.
DELIVERED := ops/tfjs ops/serving graphs/control graphs/tables graphs/tfjs graphs/savedmodel graphs/objects checkpoints bench zoo breadth keras ops/text graphs/text ops/more reports

SECONDS ?= 600
# Python itself has no sanitizer, so their runtime is preloaded. Leaks have tests of their own.
SANITIZED := PYTHONPATH="$(CURDIR)/build/checked/lib" ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
    LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)"

.PHONY: demo test lint generate conformance build checked test-checked fuzz test-sdist test-neon clean

demo: build
	$(BIN)/python examples/digits/demo.py

test: build $(VENV)/.extra-test
	$(BIN)/python -m pytest -q -n auto

# cython-lint looks for pycodestyle on the PATH.
lint: $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/cython-lint $$(find pyx -name '*.pyx' -o -name '*.pxd')
	$(BIN)/python scripts/check_gil.py
	$(BIN)/clang-format --dry-run --Werror $$(find pyx examples bench -name '*.[ch]')
	$(BIN)/mypy

generate: build
	$(BIN)/python scripts/generate.py

conformance: build $(VENV)/.extra-all
	@test -f "$(CONFORMANCE)/check.py" || { echo "$(CONFORMANCE) has no check.py: set CONFORMANCE" >&2; exit 1; }
	cd "$(CONFORMANCE)" && "$(abspath $(BIN))/python" -B check.py $(DELIVERED)

build: $(VENV)/.installed
	$(BIN)/python setup.py --quiet build_ext --inplace

checked: $(VENV)/.extra-test
	TAILRACE_CHECKED=1 $(BIN)/python setup.py --quiet build --build-base build/checked --build-lib build/checked/lib

test-checked: checked
	$(SANITIZED) $(BIN)/python -m pytest -q -n auto --ignore tests/hosts

fuzz: checked
	for target in files keras graphs tokenizers rows requests; do \
	    $(SANITIZED) $(BIN)/python fuzz/fuzz.py $$target --cases "$(CONFORMANCE)" --seconds $(SECONDS) || exit 1; \
	done

test-sdist:
	scripts/test_sdist.sh $(PYTHON)

test-neon:
	scripts/test_neon.sh

clean:
	rm -rf build dist pkg/tailrace/include pkg/*.egg-info $(VENV)/.installed $(VENV)/.extra-*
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
