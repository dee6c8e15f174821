libcommon_a_SOURCES += \
	%D%/config.c %D%/config.h \
	%D%/diff.c %D%/diff.h \
	%D%/folder.c %D%/folder.h \
	%D%/id.c %D%/id.h \
	%D%/index.c %D%/index.h \
	%D%/refs.c %D%/refs.h \
	%D%/safe.c %D%/safe.h
