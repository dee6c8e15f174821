libreview_a_SOURCES += \
	%D%/binary.c %D%/binary.h \
	%D%/choose.c %D%/choose.h \
	%D%/colour.h \
	%D%/difftool.c %D%/difftool.h \
	%D%/pager.c %D%/pager.h \
	%D%/patch.c %D%/patch.h \
	%D%/summary.c %D%/summary.h \
	%D%/verdict.c %D%/verdict.h
