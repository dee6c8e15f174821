WARNINGS = -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wundef -Wwrite-strings -Wno-missing-field-initializers

AM_CPPFLAGS = -include config.h -I$(top_srcdir)/src \
	-DCORDON_BINDIR='"$(bindir)"' -DCORDON_LIBEXECDIR='"$(pkglibexecdir)"' \
	-DCORDON_LIBDIR='"$(pkglibdir)"' -DCORDON_DATADIR='"$(pkgdatadir)"' \
	$(CAP_CFLAGS) $(SECCOMP_CFLAGS) $(CJSON_CFLAGS) $(CURL_CFLAGS) $(PCRE2_CFLAGS) \
	$(GIT2_CFLAGS) $(ZLIB_CFLAGS) $(SYSTEMD_CFLAGS) $(TREE_SITTER_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=gnu11 $(WARNINGS)
# Binding every symbol at once is quicker than one by one, and is not done again after each fork.
AM_LDFLAGS = -Wl,--as-needed -Wl,-z,now
ARFLAGS = cr

# Every module goes into one archive. A program takes from it what it calls, and names only the
# libraries that it is meant to load, so a call across that line fails to link.
noinst_LIBRARIES = libcordon.a
libcordon_a_SOURCES =
SANDBOX_LIBS = libcordon.a $(CAP_LIBS) $(SECCOMP_LIBS) $(CJSON_LIBS)

bin_PROGRAMS = cordon
cordon_SOURCES =
cordon_LDADD = $(SANDBOX_LIBS)

pkglibexec_PROGRAMS =
noinst_PROGRAMS =
nobase_dist_pkgdata_DATA =
dist_man_MANS =
dist_doc_DATA = README.md docs/packaging.md CONTRIBUTING.md
EXTRA_DIST = LICENSE .clang-format .clang-tidy build-aux/lint
EXTRA_DIST += debian/changelog debian/control debian/copyright debian/cordon.postinst \
	debian/cordon.postrm debian/cordon.triggers debian/cordon.lintian-overrides debian/rules \
	debian/source/format
CLEANFILES = .source

# Lets the programs find their data files without being installed.
all-local:
	@test -h .source || $(LN_S) '$(srcdir)' .source

# Whole folders are distributed, and a build or a test run leaves things in them.
dist-hook:
	cd '$(distdir)' && rm -f $(UNIT_TESTS) $(UNIT_TESTS:=.log) $(UNIT_TESTS:=.trs) && \
	find tests bench \( -name .deps -o -name .dirstamp -o -name __pycache__ -o -name '.*_cache' \
	    -o -name '*.o' -o -name '*.gc[dn][ao]' -o -name '*~' \) -prune -exec rm -rf {} +

# These folders are cordon's alone, and Automake removes only files.
uninstall-hook:
	@for folder in '$(pkgdatadir)' '$(pkglibdir)' '$(pkglibexecdir)' '$(docdir)'; do \
		case $$folder in */$(PACKAGE)) ;; *) continue ;; esac; \
		test ! -d "$(DESTDIR)$$folder" || find "$(DESTDIR)$$folder" -type d -empty -delete; \
	done

.PHONY: lint print-lint-flags
lint: config.h
	$(srcdir)/build-aux/lint

print-lint-flags:
	$(info -I. $(AM_CPPFLAGS) $(AM_CFLAGS))

include tests/local.mk
include tests/fuzz/local.mk
include bench/local.mk
include src/base/local.mk
include src/policy/local.mk
include src/box/local.mk
include src/jail/plan.mk
include src/jail/guards.mk
include src/jail/local.mk
include src/sandbox/local.mk
include src/net/local.mk
include src/review/local.mk
include src/files/local.mk
include src/index/local.mk
include src/llm/local.mk
include src/agent/local.mk
include src/cli/local.mk
