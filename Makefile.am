WARNINGS = -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wundef -Wwrite-strings -Wno-missing-field-initializers

AM_CPPFLAGS = -include config.h -I$(top_srcdir)/src \
	-DCORDON_BINDIR='"$(bindir)"' -DCORDON_LIBEXECDIR='"$(pkglibexecdir)"' \
	-DCORDON_LIBDIR='"$(pkglibdir)"' -DCORDON_DATADIR='"$(pkgdatadir)"' \
	$(CAP_CFLAGS) $(SECCOMP_CFLAGS) $(CJSON_CFLAGS) $(CURL_CFLAGS) $(PCRE2_CFLAGS) \
	$(EXPAT_CFLAGS) $(MD_CFLAGS) $(GIT2_CFLAGS) $(ZLIB_CFLAGS) $(SYSTEMD_CFLAGS) \
	$(ARCHIVE_CFLAGS) $(CRYPTO_CFLAGS) $(EDIT_CFLAGS) $(MD4C_CFLAGS) $(TREE_SITTER_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=gnu11 $(WARNINGS)
# Binding every symbol at once is quicker than one by one, and is not done again after each fork.
AM_LDFLAGS = -Wl,--as-needed -Wl,-z,now
ARFLAGS = cr

# A program links its own folder, the shared archives that it may use, and only the libraries that
# it is meant to load, so a call across those lines fails to link. The programs' own archives are
# there for the unit tests and the fuzzers.
noinst_LIBRARIES = libcommon.a libhost.a libreview.a libagent.a libproxy.a libtool.a
libcommon_a_SOURCES =
libhost_a_SOURCES =
libreview_a_SOURCES =
libagent_a_SOURCES =
libproxy_a_SOURCES =
libtool_a_SOURCES =
COMMON_LIBS = libcommon.a $(CJSON_LIBS) -lunistring
HOST_LIBS = libhost.a $(COMMON_LIBS) $(CAP_LIBS) $(SECCOMP_LIBS) $(MD_LIBS)

bin_PROGRAMS = cordon
cordon_SOURCES =
cordon_LDADD = $(HOST_LIBS)

pkglibexec_PROGRAMS = cordon-review cordon-agent cordon-net cordon-init cordon-tool
cordon_review_SOURCES = src/review/main.c
cordon_review_LDADD = libreview.a $(HOST_LIBS) $(GIT2_LIBS) $(ZLIB_LIBS)
cordon_agent_SOURCES = src/agent/main.c
cordon_agent_LDADD = libagent.a $(HOST_LIBS) $(CURL_LIBS) $(PCRE2_LIBS) $(EDIT_LIBS) \
	$(MD4C_LIBS) -lm
cordon_net_SOURCES = src/proxy/main.c
cordon_net_LDADD = libproxy.a $(COMMON_LIBS) $(CURL_LIBS)
cordon_init_SOURCES =
cordon_init_LDADD = libcommon.a $(CAP_LIBS)
cordon_tool_SOURCES = src/tool/main.c
cordon_tool_LDADD = libtool.a $(COMMON_LIBS) $(PCRE2_LIBS) $(EXPAT_LIBS) $(TREE_SITTER_LIBS) -lm

nobase_dist_pkgdata_DATA =
dist_man_MANS =
dist_doc_DATA = \
	README.md \
	NEWS \
	CONTRIBUTING.md \
	docs/agent.md \
	docs/architecture.md \
	docs/ci.md \
	docs/format.md \
	docs/git.md \
	docs/map.md \
	docs/network.md \
	docs/packaging.md \
	docs/performance.md \
	docs/providers.md \
	docs/review.md \
	docs/secrets.md \
	docs/security.md \
	docs/tools.md
EXTRA_DIST = LICENSE .clang-format .clang-tidy bootstrap build-aux/lint build-aux/run-demo
EXTRA_DIST += examples/demo/dates.py examples/demo/test_dates.py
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
include src/common/local.mk
include src/host/local.mk
include src/cli/local.mk
include src/review/local.mk
include src/agent/local.mk
include src/image/local.mk
include src/unpack/local.mk
include src/proxy/local.mk
include src/init/local.mk
include src/watch/local.mk
include src/tool/local.mk
