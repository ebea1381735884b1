# Python compiles just the modules that it imports, which is faster, unless it may not keep their bytecode.
COMPILE_OPTION = $(if $(PYTHONDONTWRITEBYTECODE),--compile,--no-compile)
INSTALL = .venv/bin/python -m pip install $(COMPILE_OPTION) --constraint envs/requirements.txt --editable
REQUIRED_VERSION := $(shell cat .python-version)
VENV_VERSION := $(shell .venv/bin/python -c "import sys; print('%d.%d' % sys.version_info[:2])" 2>/dev/null)

.PHONY: install run test test-slurm lint bench

install: .venv/has-onnx

# For example: make run ARGS="--config dataset=modelnet40"
run: .venv/has-workflow
	.venv/bin/snakemake --cores 4 --resources gpu=1 $(ARGS)

test: .venv/has-tools
	.venv/bin/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile $(ARGS)

# Needs root and Slurm's daemons: see docs/clusters.md.
test-slurm: .venv/has-tools
	tests/deployment/one_node_slurm.sh .venv/bin/pytest -m slurm tests/deployment $(ARGS)

# See docs/performance.md. For example: make bench ARGS="--stages training evaluation"
bench: .venv/has-tools
	.venv/bin/python benchmarks/run.py $(ARGS)

lint: .venv/has-tools
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo
	.venv/bin/snakefmt --check workflow
	.venv/bin/snakemake --lint

# A .venv of another Python version is always out of date.
ifneq ($(VENV_VERSION),$(REQUIRED_VERSION))
.PHONY: .venv/pyvenv.cfg
endif
.venv/pyvenv.cfg:
	@python=$$(envs/find_python.sh) && echo "Creating .venv with $$python" && "$$python" -m venv --clear .venv

.venv/has-workflow: .venv/pyvenv.cfg pyproject.toml envs/requirements.txt
	@echo "Installing tumble's dependencies into .venv. The first install downloads about 3 GB."
	$(INSTALL) .
	@touch $@

.venv/has-onnx: .venv/has-workflow
	@echo "Installing the dependencies of tumble export into .venv."
	$(INSTALL) '.[onnx]'
	@touch $@

.venv/has-tools: .venv/has-workflow
	@echo "Installing the test and lint tools into .venv."
	$(INSTALL) '.[dev,onnx]'
	@touch $@
