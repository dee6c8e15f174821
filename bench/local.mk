# make bench ROWS='start agent' BENCH_FLAGS='--mini VENV'; bench/run.py --help lists both.
.PHONY: bench
bench: all
	PYTHONDONTWRITEBYTECODE=1 $(srcdir)/bench/run.py --cordon ./cordon $(BENCH_FLAGS) $(ROWS)

EXTRA_DIST += bench/run.py bench/timing.py bench/mini_agent.py bench/rows/__init__.py \
	bench/rows/agent.py bench/rows/box.py bench/rows/setting.py bench/rows/start.py \
	bench/rows/work.py
