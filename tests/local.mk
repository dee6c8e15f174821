# tests/NAME.py drives the built programs; tests/unit/NAME.c tests pure logic.
UNIT_TESTS =
LDADD = $(SANDBOX_LIBS) $(CURL_LIBS) $(PCRE2_LIBS) $(GIT2_LIBS) $(TREE_SITTER_LIBS) \
	$(ZLIB_LIBS) $(CMOCKA_LIBS) -lm

check_PROGRAMS =
if HAVE_CMOCKA
check_PROGRAMS += $(UNIT_TESTS)
TESTS = $(UNIT_TESTS)
endif

EXTRA_DIST += tests pyproject.toml

# 77 means that pytest is missing, which is a skip like any other.
RUN_PYTEST = run() { $(srcdir)/tests/run "$$@" || test "$$?$$CORDON_TEST_NO_SKIP" = 77; }; run

check-local: all
	@$(RUN_PYTEST) $(PYTEST_FLAGS)

installcheck-local: all
	@export CORDON_TEST_PROGRAM='$(bindir)/cordon'; $(RUN_PYTEST) tests/test_installed.py \
	    tests/agent/loop/test_agent_repair.py::test_wrong_fix_then_right_fix_then_apply
