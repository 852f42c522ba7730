# Both commands do all the set-up. Pass options on with ARGS, as in: make serve ARGS="--port 9000"
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# Else each of the many processes compiles all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: serve test thorough lint install constraints

serve: $(INSTALLED)
	$(BIN)/fuzzsvc serve $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not thorough' $(ARGS)

thorough: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m thorough $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info[:2] in [(3, 11), (3, 12), (3, 13)] or sys.exit(\
	"fuzzsvc needs Python 3.11 to 3.13. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

# Pins what pyproject.toml newly asks for. ARGS=--upgrade also moves the existing pins.
constraints:
	$(BIN)/uv pip compile pyproject.toml --extra dev --python-version 3.11 --no-annotate \
		--custom-compile-command 'make constraints' --output-file constraints.txt --quiet $(ARGS)
