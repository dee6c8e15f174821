dist_doc_DATA += docs/performance.md

# make bench ROWS='start agent' BENCH_FLAGS='--mini VENV'; bench/run.py --help lists both.
.PHONY: bench
bench: all
	PYTHONDONTWRITEBYTECODE=1 $(srcdir)/bench/run.py --cordon ./cordon $(BENCH_FLAGS) $(ROWS)
