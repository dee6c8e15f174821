libhost_a_SOURCES += \
	%D%/capture.c \
	%D%/fill.c \
	%D%/fixtures.c %D%/fixtures.h \
	%D%/internal.h \
	%D%/manifest.c %D%/manifest.h \
	%D%/relocate.c %D%/relocate.h \
	%D%/replica.c %D%/replica.h \
	%D%/sources.c %D%/sources.h \
	%D%/survey.c
