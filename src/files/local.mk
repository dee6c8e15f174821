libcordon_a_SOURCES += \
	src/files/change.c src/files/change.h \
	src/files/diff.c src/files/diff.h \
	src/files/document.c src/files/document.h \
	src/files/edit.c \
	src/files/glob.c src/files/glob.h \
	src/files/grep.c \
	src/files/hunks.c src/files/hunks.h \
	src/files/ignore.c src/files/ignore.h \
	src/files/lines.c src/files/lines.h \
	src/files/list.c src/files/list.h \
	src/files/literal.c src/files/literal.h \
	src/files/match.c src/files/match.h \
	src/files/parallel.c src/files/parallel.h \
	src/files/patch.c \
	src/files/patch_parse.c src/files/patch_parse.h \
	src/files/pattern.c src/files/pattern.h \
	src/files/reader.c src/files/reader.h \
	src/files/search.c src/files/search.h \
	src/files/splice.c src/files/splice.h \
	src/files/tool.c src/files/tool.h \
	src/files/view.c \
	src/files/walk.c src/files/walk.h \
	src/files/write.c
