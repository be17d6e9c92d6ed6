PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo demo-policy g1 setup test test-wheel lint format speed

demo: .venv/demo.ok  ## Compare the strategies and open the report. No torch.
	$(BIN)/segue demo

demo-policy: .venv/train.ok  ## Rebuild the shipped demo policy from nothing.
	$(BIN)/segue collect --task demo --episodes 2000 --out runs/demo-policy/data
	$(BIN)/segue train runs/demo-policy/data --out runs/demo-policy/model.ckpt --steps 4000 --lr 0.008
	$(BIN)/segue export runs/demo-policy/model.ckpt --out src/segue/policies/demo
	$(BIN)/segue distil demo --task demo --out src/segue/policies/demo --work runs/demo-policy/reflex

g1: .venv/g1-sim.ok  ## Steer the simulated humanoid in a browser.
	$(BIN)/segue g1 view

setup: .venv/dev.ok  ## Install every extra that can share .venv.

test: setup  ## Run the tests.
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

test-wheel:  ## Build the wheel, and run the demo from it outside the checkout. No torch.
	PYTHON=$(PYTHON) .ci/wheel

lint: setup  ## Check style, types and the order of the layers.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

speed: setup  ## Time Segue beside its baselines. Use an idle machine.
	$(BIN)/segue speed

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/%.ok: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable ".[$*]"
	touch $@

# openpi's own client, for tests and as a baseline, runs on NumPy 2 although it pins NumPy 1.
.venv/dev.ok: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable ".[dev]"
	$(INSTALL) --no-deps openpi-client==0.1.2
	touch $@

include lerobot.mk libero.mk
