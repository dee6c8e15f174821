# The folders mirror those of src. test_*.py drives the built programs; unit_*.c tests pure logic.
UNIT_TESTS =
LDADD = $(cordon_review_LDADD) $(cordon_agent_LDADD) $(cordon_net_LDADD) $(cordon_tool_LDADD) \
	$(cordon_image_LDADD) $(cordon_unpack_LDADD) $(CMOCKA_LIBS)

# Beside the other programs, so that they find the data files as those do.
noinst_PROGRAMS = jail-driver llm-driver
jail_driver_SOURCES = tests/programs/jail_driver.c
jail_driver_LDADD = $(HOST_LIBS)
llm_driver_SOURCES = tests/programs/llm_driver.c
llm_driver_LDADD = $(cordon_agent_LDADD)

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

# tests/support/tiers.py lists the exceptions.
LANDLOCK_TESTS = tests/host/box tests/host/saves tests/host/sandbox tests/host/egress \
	tests/host/tier tests/proxy tests/review tests/agent tests/cli/test_join.py

.PHONY: check-heavy check-landlock check-vm bench-vm check-cpython
check-heavy: all
	$(srcdir)/tests/run -m heavy $(PYTEST_FLAGS)
# The second run has the tests whose own set-up takes namespaces, such as a network's.
check-landlock: all
	CORDON_TIER=landlock python3 $(srcdir)/tests/support/syscalls.py docker -- \
	    $(srcdir)/tests/run -m 'not heavy and not namespaces' $(PYTEST_FLAGS) $(LANDLOCK_TESTS)
	CORDON_TIER=landlock $(srcdir)/tests/run -m 'not heavy and namespaces' $(PYTEST_FLAGS) $(LANDLOCK_TESTS)
check-vm: all
	$(srcdir)/tests/vm/run check
bench-vm: all
	$(srcdir)/tests/vm/run bench
check-cpython: all
	$(srcdir)/tests/cpython-suite ./cordon
