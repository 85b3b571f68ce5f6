PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PYTEST := "$(BIN)/python" -m pytest -q -n auto --dist loadfile

.PHONY: demo test test-slow test-all test-lowest interop hosts servers openapi lint bench windows

demo: $(VENV)/.core
	@"$(BIN)/python" -m mcpkit examples/samples.py < examples/requests.jsonl

test: $(VENV)/.dev
	$(PYTEST) -m "not (slow or services or shared or interop or hosts or servers or apis)"

test-slow: $(VENV)/.dev
	$(PYTEST) -m "slow and not (services or shared or interop or hosts or servers or apis)"

# Also the tests that need PostgreSQL, Redis, nginx, git or the specification's schemas.
test-all: test test-slow
	$(PYTEST) -m "(services or shared) and not interop"

# The quick tests, with the lowest version of each dependency. PYTHON should be 3.10.
test-lowest: $(VENV)/.dev
	"$(BIN)/uv" venv -q --clear --python "$(PYTHON)" .venv-lowest
	"$(BIN)/uv" pip compile -q pyproject.toml --all-extras --no-deps --no-strip-extras \
		--resolution lowest-direct --python .venv-lowest -o .venv-lowest/pins.txt
	"$(BIN)/uv" pip install -q --python .venv-lowest -e . -r .venv-lowest/pins.txt --group test
	.venv-lowest/bin/python -m pytest -q -n auto --dist loadfile \
		-m "not (slow or services or shared or interop or hosts or servers or apis)"

interop: $(VENV)/.dev
	"$(BIN)/python" -m pip install -q --group interop
	cd tests/interop && PATH="$(BIN):$$PATH" npm install --no-package-lock --no-audit --no-fund
	PATH="$(BIN):$$PATH" $(PYTEST) -m interop

# Other people's programs run only in a network namespace, and so do their install scripts.
hosts: .venv-hosts/.installed
	.venv-hosts/bin/python -m pytest -q -n 2 --dist loadfile -m hosts tests/hosts

.venv-hosts/.installed: pyproject.toml examples/journal/journal.py tests/hosts/package.json
	$(PYTHON) -m venv .venv-hosts
	.venv-hosts/bin/python -m pip install -q "pip>=25.1"
	.venv-hosts/bin/python -m pip install -q -e ".[http,install]" examples/journal --group hosts
	cp tests/hosts/package.json .venv-hosts
	cd .venv-hosts && PATH="$$PWD/bin:$$PATH" npm install --ignore-scripts --no-package-lock --no-audit --no-fund
	cd .venv-hosts && bin/python -m tests.hosts.isolation npm rebuild @anthropic-ai/claude-code opencode-ai
	@touch $@

# Some of the published servers need Python 3.12.
servers: .venv-servers/.installed
	.venv-servers/python/bin/python -m pytest -q -m servers tests/servers

.venv-servers/.installed: pyproject.toml tests/servers/published.py tests/servers/install.py
	micromamba create -q -y -p "$(CURDIR)/.venv-servers/python" -c conda-forge python=3.12 pip
	.venv-servers/python/bin/python -m pip install -q --group servers
	.venv-servers/python/bin/python -m tests.servers.install
	@touch $@

openapi: .venv-apis/.installed
	.venv-apis/bin/python -m pytest -q -n 2 --dist loadfile -m apis tests/apis

.venv-apis/.installed: pyproject.toml tests/apis/package.json
	$(PYTHON) -m venv .venv-apis
	.venv-apis/bin/python -m pip install -q "pip>=25.1"
	.venv-apis/bin/python -m pip install -q -e ".[openapi]" --group apis
	micromamba create -q -y -p "$(CURDIR)/.venv-apis/gitea" -c conda-forge gitea=1.25.5
	cp tests/apis/package.json .venv-apis
	cd .venv-apis && PATH="$$PWD/bin:$$PATH" npm install --ignore-scripts --no-package-lock --no-audit --no-fund
	@touch $@

lint: $(VENV)/.dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy" --strict mcpkit
	"$(BIN)/lint-imports"

# In an environment of its own, so that every framework starts with the same packages around it.
bench:
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install -q "pip>=25.1"
	.venv-bench/bin/python -m pip install -q ".[http]" --group bench
	.venv-bench/bin/python -m tests.benchmarks $(ARGS)

windows:
	bash tests/stdio-under-wine.sh

$(VENV)/.core: pyproject.toml
	@$(PYTHON) -m venv "$(VENV)"
	@"$(BIN)/python" -m pip install -q -e . >&2
	@touch $@

$(VENV)/.dev: $(VENV)/.core
	"$(BIN)/python" -m pip install -q "pip>=25.1"
	"$(BIN)/python" -m pip install -q -e ".[http,auth,bundle,compat,install,openapi,reload,otel,ratelimit,tasks]" --group test --group lint
	@touch $@
