libtool_a_SOURCES += \
	%D%/cache.c %D%/cache.h \
	%D%/clues.c %D%/clues.h \
	%D%/ctags.c %D%/ctags.h \
	%D%/functions.c \
	%D%/graph.c %D%/graph.h \
	%D%/index.c %D%/index.h \
	%D%/isolate.c %D%/isolate.h \
	%D%/language.c %D%/language.h \
	%D%/map.c \
	%D%/meaning.c %D%/meaning.h \
	%D%/order.c %D%/order.h \
	%D%/outline.c %D%/outline.h \
	%D%/parse.c %D%/parse.h \
	%D%/parsers.c %D%/parsers.h \
	%D%/passages.c \
	%D%/place.h \
	%D%/rank.c %D%/rank.h \
	%D%/record.c %D%/record.h \
	%D%/signals.c %D%/signals.h \
	%D%/skeleton.c %D%/skeleton.h \
	%D%/symbol.c \
	%D%/syntax.c \
	%D%/tally.c %D%/tally.h \
	%D%/tools.h \
	%D%/tree.c %D%/tree.h \
	%D%/words.c %D%/words.h

nobase_dist_pkgdata_DATA += \
	data/queries/c.scm \
	data/queries/cpp.scm \
	data/queries/go.scm \
	data/queries/java.scm \
	data/queries/javascript-only.scm \
	data/queries/javascript.scm \
	data/queries/python.scm \
	data/queries/rust.scm \
	data/queries/stop-words.txt \
	data/queries/typescript.scm

# `cordon doctor` names it to whoever has cordon without its source.
nobase_dist_pkgdata_SCRIPTS = build-aux/build-grammars

# The grammars are optional, and no rule makes them.
install-exec-local:
	@for file in grammars/libtree-sitter-*.so; do \
		test -f "$$file" || continue; \
		$(MKDIR_P) '$(DESTDIR)$(pkglibdir)/grammars' && \
		$(INSTALL_DATA) "$$file" '$(DESTDIR)$(pkglibdir)/grammars' || exit 1; \
	done

uninstall-local:
	rm -f '$(DESTDIR)$(pkglibdir)'/grammars/libtree-sitter-*.so
