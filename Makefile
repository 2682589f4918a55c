PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PACKAGES := core model training export runtime server clients video cli

.PHONY: serve dev test test-install test-lowest lint bench bundles

serve: .venv/serving
	$(BIN)/foreact serve $(ARGS)

dev: .venv/developing

test: .venv/developing
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

test-install: .venv/serving
	.ci/installs

test-lowest: .venv/developing
	.ci/lowest $(ARGS)

lint: .venv/developing build/typed/foreact
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=build/typed $(BIN)/mypy --package foreact
	PYTHONPATH=build/typed $(BIN)/lint-imports

bench: .venv/developing
	$(BIN)/python -m benchmarks.peers $(ARGS)

# Retrain the embedded bundles: make bundles BREAKFAST=path/to/breakfast
bundles: .venv/developing
	for model in tos anticipatr; do \
	    $(BIN)/foreact train "$(BREAKFAST)" --fps 15 --split 1 --labels-only --model $$model \
	        --config configs/embedded.toml --out runs/breakfast-$$model --resume && \
	    $(BIN)/foreact export runs/breakfast-$$model --out runtime/bundles/breakfast-$$model || exit; \
	done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/serving: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/developing: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[train,video,dev]'
	touch $@ .venv/serving

# Static tools cannot follow an editable install's import hook, so they get the namespace as links.
build/typed/foreact: api
	rm -rf $@ && mkdir -p $@
	for file in api/*.py; do ln -s ../../../$$file $@; done
	for package in $(PACKAGES); do ln -s ../../../$$package $@/$$package; done
