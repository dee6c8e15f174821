libtool_a_SOURCES += \
	%D%/change.c %D%/change.h \
	%D%/diff.c %D%/diff.h \
	%D%/document.c %D%/document.h \
	%D%/edit.c \
	%D%/filter.c %D%/filter.h \
	%D%/grep.c \
	%D%/hunks.c %D%/hunks.h \
	%D%/ignore.c %D%/ignore.h \
	%D%/lines.c %D%/lines.h \
	%D%/list.c %D%/list.h \
	%D%/literal.c %D%/literal.h \
	%D%/match.c %D%/match.h \
	%D%/names.c %D%/names.h \
	%D%/patch.c \
	%D%/patch_parse.c %D%/patch_parse.h \
	%D%/pattern.c %D%/pattern.h \
	%D%/reader.c %D%/reader.h \
	%D%/search.c %D%/search.h \
	%D%/splice.c %D%/splice.h \
	%D%/tool.c %D%/tool.h \
	%D%/view.c \
	%D%/walk.c %D%/walk.h \
	%D%/write.c
