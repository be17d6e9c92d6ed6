# LeRobot needs Python 3.12 and its own versions of many packages, so it has its own environment.
LEROBOT := .venv-lerobot
PYTHON312 ?= python3.12

.PHONY: setup-lerobot test-lerobot speed-lerobot

setup-lerobot: $(LEROBOT)/ok  ## Install Segue beside LeRobot, in .venv-lerobot.

test-lerobot: setup-lerobot  ## Run the tests that need the real LeRobot.
	OMP_NUM_THREADS=1 $(LEROBOT)/bin/pytest tests/lerobot

speed-lerobot: setup-lerobot  ## Time Segue beside LeRobot. Use an idle machine.
	$(LEROBOT)/bin/segue speed lerobot lerobot_install

# PyPI's torch for Linux brings gigabytes of CUDA. Without an NVIDIA GPU, conda-forge's is enough.
$(LEROBOT)/bin/uv:
ifneq ($(and $(shell command -v micromamba),$(if $(shell command -v nvidia-smi),,cpu)),)
	micromamba create --yes --quiet --prefix $(abspath $(LEROBOT)) --channel conda-forge \
		python=3.12 "pytorch=2.13=cpu*" "torchvision=*=cpu*" uv
else
	$(PYTHON312) -m venv $(LEROBOT)
	$(LEROBOT)/bin/pip install --quiet uv
endif

$(LEROBOT)/ok: pyproject.toml lerobot.mk | $(LEROBOT)/bin/uv
	$(LEROBOT)/bin/uv pip install --quiet --python $(LEROBOT)/bin/python \
		--editable ".[lerobot,lerobot-data,pusht]" "lerobot[dataset,feetech,remote]==0.7.1" \
		pytest pytest-timeout hypothesis
	touch $@
