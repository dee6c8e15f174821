libreview_a_SOURCES += \
	%D%/changes.c %D%/changes.h \
	%D%/digest.c %D%/digest.h \
	%D%/git.c %D%/git.h \
	%D%/held.c %D%/held.h \
	%D%/ignored.c %D%/ignored.h \
	%D%/lines.c %D%/lines.h \
	%D%/merge.c %D%/merge.h \
	%D%/pairs.c %D%/pairs.h \
	%D%/scan.c %D%/scan.h \
	%D%/select.c \
	%D%/version.c %D%/version.h
