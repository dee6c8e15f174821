libcordon_a_SOURCES += \
	src/tool/files/change.c src/tool/files/change.h \
	src/tool/files/diff.c src/tool/files/diff.h \
	src/tool/files/document.c src/tool/files/document.h \
	src/tool/files/edit.c \
	src/tool/files/glob.c src/tool/files/glob.h \
	src/tool/files/grep.c \
	src/tool/files/hunks.c src/tool/files/hunks.h \
	src/tool/files/ignore.c src/tool/files/ignore.h \
	src/tool/files/lines.c src/tool/files/lines.h \
	src/tool/files/list.c src/tool/files/list.h \
	src/tool/files/literal.c src/tool/files/literal.h \
	src/tool/files/match.c src/tool/files/match.h \
	src/tool/files/parallel.c src/tool/files/parallel.h \
	src/tool/files/patch.c \
	src/tool/files/patch_parse.c src/tool/files/patch_parse.h \
	src/tool/files/pattern.c src/tool/files/pattern.h \
	src/tool/files/reader.c src/tool/files/reader.h \
	src/tool/files/search.c src/tool/files/search.h \
	src/tool/files/splice.c src/tool/files/splice.h \
	src/tool/files/tool.c src/tool/files/tool.h \
	src/tool/files/view.c \
	src/tool/files/walk.c src/tool/files/walk.h \
	src/tool/files/write.c
