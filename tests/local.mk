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

check-local: all
	$(srcdir)/tests/run $(PYTEST_FLAGS)
