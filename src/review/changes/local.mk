libreview_a_SOURCES += \
	%D%/applied.c %D%/applied.h \
	%D%/changes.c %D%/changes.h \
	%D%/digest.c %D%/digest.h \
	%D%/git.c %D%/git.h \
	%D%/held.c %D%/held.h \
	%D%/ignored.c %D%/ignored.h \
	%D%/lines.c %D%/lines.h \
	%D%/merge.c %D%/merge.h \
	%D%/outside.c %D%/outside.h \
	%D%/pairs.c %D%/pairs.h \
	%D%/scan.c %D%/scan.h \
	%D%/script_globs.c %D%/script_globs.h \
	%D%/scripts.c %D%/scripts.h \
	%D%/select.c \
	%D%/uncommitted.c %D%/uncommitted.h \
	%D%/version.c %D%/version.h

nobase_dist_pkgdata_DATA += data/build-outputs.json
