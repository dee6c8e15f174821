pkglibexec_PROGRAMS += cordon-tool
cordon_tool_SOURCES = src/cli/tool_main.c
cordon_tool_LDADD = libcordon.a $(CJSON_LIBS) $(PCRE2_LIBS) $(TREE_SITTER_LIBS) -lm

EXTRA_DIST += build-aux/build-grammars
