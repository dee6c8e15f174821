libcordon_a_SOURCES += \
	src/tool/index/cache.c src/tool/index/cache.h \
	src/tool/index/clues.c src/tool/index/clues.h \
	src/tool/index/ctags.c src/tool/index/ctags.h \
	src/tool/index/graph.c src/tool/index/graph.h \
	src/tool/index/index.c src/tool/index/index.h \
	src/tool/index/isolate.c src/tool/index/isolate.h \
	src/tool/index/language.c src/tool/index/language.h \
	src/tool/index/map.c \
	src/tool/index/outline.c src/tool/index/outline.h \
	src/tool/index/parse.c src/tool/index/parse.h \
	src/tool/index/parsers.c src/tool/index/parsers.h \
	src/tool/index/passages.c \
	src/tool/index/rank.c src/tool/index/rank.h \
	src/tool/index/record.c src/tool/index/record.h \
	src/tool/index/signals.c src/tool/index/signals.h \
	src/tool/index/skeleton.c src/tool/index/skeleton.h \
	src/tool/index/symbol.c \
	src/tool/index/syntax.c \
	src/tool/index/tally.c src/tool/index/tally.h \
	src/tool/index/terse.c src/tool/index/terse.h \
	src/tool/index/tools.h \
	src/tool/index/tree.c src/tool/index/tree.h \
	src/tool/index/words.c src/tool/index/words.h

pkglibexec_PROGRAMS += cordon-tool
cordon_tool_SOURCES = src/tool/main.c
cordon_tool_LDADD = libcordon.a $(CJSON_LIBS) $(PCRE2_LIBS) $(TREE_SITTER_LIBS) -lm

EXTRA_DIST += build-aux/build-grammars

nobase_dist_pkgdata_DATA += \
	data/queries/c.scm data/queries/cpp.scm data/queries/go.scm data/queries/java.scm data/queries/javascript.scm \
	data/queries/javascript-only.scm data/queries/python.scm data/queries/rust.scm data/queries/typescript.scm \
	data/queries/stop-words.txt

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
