# The folder cannot be named whole: `make dist` would take it for the target below.
EXTRA_DIST += \
	bench/README.md \
	bench/follow.py \
	bench/grep.py \
	bench/map_commits.py \
	bench/map_fit.py \
	bench/map_localise.py \
	bench/map_meaning.py \
	bench/map_size.py \
	bench/map_speed.py \
	bench/mini_agent.py \
	bench/planted.py \
	bench/proxy.py \
	bench/quixbugs.py \
	bench/replay.py \
	bench/rows \
	bench/run.py \
	bench/scope-start.sh \
	bench/status.py \
	bench/swe_bench.py \
	bench/timing.py

# make bench ROWS='start agent' BENCH_FLAGS='--mini VENV'; bench/run.py --help lists both.
.PHONY: bench
bench: all
	PYTHONDONTWRITEBYTECODE=1 $(srcdir)/bench/run.py --cordon ./cordon $(BENCH_FLAGS) $(ROWS)

# Needs a real model: see docs/providers.md.
.PHONY: quixbugs
quixbugs: all
	$(srcdir)/bench/quixbugs.py '$(QUIXBUGS)' --cordon ./cordon $(QUIXBUGS_FLAGS)
