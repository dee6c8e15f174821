libcordon_a_SOURCES += \
	src/index/cache.c src/index/cache.h \
	src/index/clues.c src/index/clues.h \
	src/index/ctags.c src/index/ctags.h \
	src/index/graph.c src/index/graph.h \
	src/index/index.c src/index/index.h \
	src/index/isolate.c src/index/isolate.h \
	src/index/language.c src/index/language.h \
	src/index/map.c \
	src/index/outline.c src/index/outline.h \
	src/index/parse.c src/index/parse.h \
	src/index/parsers.c src/index/parsers.h \
	src/index/passages.c \
	src/index/rank.c src/index/rank.h \
	src/index/record.c src/index/record.h \
	src/index/signals.c src/index/signals.h \
	src/index/skeleton.c src/index/skeleton.h \
	src/index/symbol.c \
	src/index/syntax.c \
	src/index/tally.c src/index/tally.h \
	src/index/terse.c src/index/terse.h \
	src/index/tools.h \
	src/index/tree.c src/index/tree.h \
	src/index/words.c src/index/words.h

pkglibexec_PROGRAMS += cordon-tool
cordon_tool_SOURCES = src/cli/tool_main.c
cordon_tool_LDADD = libcordon.a $(CJSON_LIBS) $(PCRE2_LIBS) $(TREE_SITTER_LIBS) -lm

EXTRA_DIST += build-aux/build-grammars

nobase_dist_pkgdata_DATA += \
	queries/c.scm queries/cpp.scm queries/go.scm queries/java.scm queries/javascript.scm \
	queries/javascript-only.scm queries/python.scm queries/rust.scm queries/typescript.scm \
	queries/stop-words.txt

cordon_SOURCES += src/cli/map.c

# The grammars are optional, and no rule makes them: see build-aux/build-grammars.
install-exec-local:
	@for file in grammars/libtree-sitter-*.so; do \
		test -f "$$file" || continue; \
		$(MKDIR_P) '$(DESTDIR)$(pkglibdir)/grammars' && \
		$(INSTALL_DATA) "$$file" '$(DESTDIR)$(pkglibdir)/grammars' || exit 1; \
	done

uninstall-local:
	rm -f '$(DESTDIR)$(pkglibdir)'/grammars/libtree-sitter-*.so

dist_man_MANS += man/cordon-map.1
dist_doc_DATA += docs/map.md docs/tools.md
