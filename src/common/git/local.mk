libcommon_a_SOURCES += \
	%D%/config.c %D%/config.h \
	%D%/diff.c %D%/diff.h \
	%D%/id.c %D%/id.h \
	%D%/index.c %D%/index.h
