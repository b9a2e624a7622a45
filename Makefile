PYTHON ?= python3
BIN := .venv/bin
SANITIZED := build/sanitized
CORE := pyproject.toml CMakeLists.txt $(shell find csrc -type f)
WITHIN_test := all
WITHIN_dev := all docs test

# Otherwise each process that a test starts would compile all of plait again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint sanitize reference course docs clean

demo: .venv/installed-all
	$(BIN)/plait demo

test: .venv/installed-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(filter %.cpp %.h,$(CORE))

# The tests that need no oracle, against a core built by GCC with AddressSanitizer and UBSan. Python itself is built
# without them, so their runtime is preloaded, with the C++ library whose exceptions it intercepts. Python frees little
# at exit, so leaks are not reported.
sanitize:
	$(PYTHON) -m venv $(SANITIZED)/venv
	$(SANITIZED)/venv/bin/pip install --quiet hypothesis pytest pytest-xdist . \
		--config-settings=build-dir=$(SANITIZED)/core --config-settings=install.strip=false \
		--config-settings=cmake.define.PLAIT_SANITIZE=ON
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
		$(SANITIZED)/venv/bin/pytest --numprocesses 2 --capture=sys tests/engine tests/ops tests/structured

reference: .venv/installed-test
	$(BIN)/python docs/make_reference.py > docs/reference.md
	$(BIN)/python docs/make_settings.py > docs/settings.md

course: .venv/installed-all
	$(BIN)/python docs/make_course.py

docs: .venv/installed-docs
	$(BIN)/mkdocs build

clean:
	rm -rf .venv build dist

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# An editable install with one extra. Edits to Python show at once; an edit to the core builds it again.
.venv/installed-%: $(CORE) | $(BIN)/pip
	@echo "Building plait and installing it in .venv; the first time takes a few minutes."
	$(BIN)/pip install --quiet --editable ".[$*]"
	@touch $@ $(addprefix .venv/installed-,$(WITHIN_$*))
