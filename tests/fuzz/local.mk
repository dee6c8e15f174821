# `make fuzz` needs CC=clang and CFLAGS with -fsanitize=fuzzer-no-link,address,undefined.
FUZZ_TARGETS = $(basename $(notdir $(wildcard $(srcdir)/tests/fuzz/*.c)))
FUZZ_FLAGS = -seed=1 -runs=20000

FUZZ_BUILT = $(FUZZ_TARGETS:%=tests/fuzz/%)
$(FUZZ_BUILT): tests/fuzz/%: tests/fuzz/%.c tests/fuzz/fuzz.h $(noinst_LIBRARIES)
	@$(MKDIR_P) tests/fuzz && ln -sfn '$(abs_srcdir)' tests/fuzz/.source
	$(AM_V_CCLD)$(COMPILE) -fsanitize=fuzzer $(LDFLAGS) -o $@ $< $(LDADD) $(LIBS)

.PHONY: fuzz $(FUZZ_TARGETS:%=fuzz-%)
fuzz: $(FUZZ_TARGETS:%=fuzz-%)
$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: tests/fuzz/%
	@$(srcdir)/tests/fuzz/run $* $(FUZZ_FLAGS)

CLEANFILES += $(FUZZ_BUILT) tests/fuzz/.source
