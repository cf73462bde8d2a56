PYTHON ?= python3
BIN := .venv/bin
TORCH := torch==2.13.0
MODEL := HuggingFaceTB/SmolLM2-135M

.PHONY: setup demo test test-cluster lint

setup: .venv/installed
	$(BIN)/python -c 'from bevinstructor.models.base import Base; Base.find("$(MODEL)")'
	$(BIN)/python -c 'from bevinstructor.data.bert import fetch_vocabulary; fetch_vocabulary()'

# On Linux, PyPI's torch brings gigabytes of CUDA libraries. With no GPU, the CPU build goes in first: from pip's own
# sources if they have it, or else from PyTorch's.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	if [ "$$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1; then \
		$(BIN)/pip install -q '$(TORCH)+cpu' 2>/dev/null \
		|| $(BIN)/pip install -q '$(TORCH)+cpu' --extra-index-url https://download.pytorch.org/whl/cpu; \
	fi
	$(BIN)/pip install -q '$(TORCH)' -e '.[dev]'
	touch $@

demo: setup
	HF_HUB_OFFLINE=1 $(BIN)/bevinstructor demo

test: setup
	HF_HUB_OFFLINE=1 $(BIN)/pytest

# The S3 tests are skipped unless SeaweedFS's `weed` is on PATH.
test-cluster: setup
	HF_HUB_OFFLINE=1 $(BIN)/pytest -m cluster

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
