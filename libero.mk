# LIBERO needs MuJoCo below 3.4, so it has its own environment. Its policy is served from .venv.
LIBERO := .venv-libero
LIBERO_POLICY := src/segue/policies/libero
LIBERO_PORT ?= 8123
LIBERO_RUN ?= runs/libero
LIBERO_EPISODES ?= 5

.PHONY: setup-libero test-libero libero libero-video libero-policy

setup-libero: $(LIBERO)/ok  ## Install Segue beside LIBERO, in .venv-libero. No torch.

test-libero: setup-libero .venv/bundle.ok  ## Run the tests that need the real LIBERO.
	OMP_NUM_THREADS=1 $(LIBERO)/bin/pytest tests/libero

# Runs the rest of the line while the shipped policy is served.
SERVED = exec 3< <(exec $(BIN)/segue serve libero --port $(LIBERO_PORT)); trap "kill $$!" EXIT; \
	read -r _ <&3 &&
LIBERO_BENCH = $(LIBERO)/bin/segue bench --policy ws://127.0.0.1:$(LIBERO_PORT)

libero libero-video: SHELL := bash

libero: setup-libero .venv/bundle.ok  ## Four strategies at four delays, on the wall clock.
	$(SERVED) $(LIBERO_BENCH) --task libero/spatial --extra-delay-s 0 0.1 0.2 0.4 \
		--strategies sync replace blend rtc \
		--episodes $(LIBERO_EPISODES) --keep $(LIBERO_RUN)/cells --json $(LIBERO_RUN)/libero.json

libero-video: setup-libero .venv/bundle.ok  ## Film them side by side, with 0.2 s of extra delay.
	$(SERVED) for strategy in sync replace blend rtc; do \
		$(LIBERO)/bin/segue run ws://127.0.0.1:$(LIBERO_PORT) --task libero/spatial/9 \
			--strategy $$strategy --extra-delay-s 0.2 \
			--record $(LIBERO_RUN)/video/$$strategy.mcap || exit; \
	done
	$(LIBERO)/bin/segue report $(LIBERO_RUN)/video/{sync,replace,blend,rtc}.mcap \
		--out $(LIBERO_RUN)/video/report.html --video $(LIBERO_RUN)/video/libero.gif

libero-policy: setup-libero .venv/train.ok  ## Rebuild the shipped policy from nothing.
	$(LIBERO)/bin/segue collect --task libero/spatial --episodes 80 --out $(LIBERO_RUN)/data
	$(BIN)/segue train $(LIBERO_RUN)/data --out $(LIBERO_RUN)/model.ckpt \
		--horizon 12 --width 256 --steps 5000 --lr 0.004 --jitter 0.02
	$(BIN)/segue export $(LIBERO_RUN)/model.ckpt --out $(LIBERO_POLICY) --half --batches 16
	$(LIBERO)/bin/segue bench --task libero/spatial --seed 2 --strategies rtc --delays 4 \
		--episodes 12 --record $(LIBERO_RUN)/traces
	$(BIN)/segue distil libero --traces $(LIBERO_RUN)/traces --out $(LIBERO_POLICY) \
		--work $(LIBERO_RUN)/reflex

$(LIBERO)/bin/uv:
	$(PYTHON) -m venv $(LIBERO)
	$(LIBERO)/bin/pip install --quiet uv

# LIBERO's package asks for a whole training stack. Its simulator imports only what is named here.
$(LIBERO)/ok: pyproject.toml libero.mk | $(LIBERO)/bin/uv
	$(LIBERO)/bin/uv pip install --quiet --python $(LIBERO)/bin/python --editable ".[demo]" \
		mujoco==3.3.7 bddl==1.0.1 cloudpickle easydict future gymnasium matplotlib numba \
		opencv-python-headless pyyaml scipy termcolor pytest pytest-timeout hypothesis
	$(LIBERO)/bin/uv pip install --quiet --python $(LIBERO)/bin/python --no-deps \
		hf-libero==0.1.6 robosuite==1.4.0
	touch $@
