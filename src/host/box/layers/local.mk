libhost_a_SOURCES += \
	%D%/access.c %D%/access.h \
	%D%/build.c %D%/build.h \
	%D%/flatten.c %D%/flatten.h \
	%D%/layer.c %D%/layer.h \
	%D%/merged_index.c %D%/merged_index.h \
	%D%/rewrite.c %D%/rewrite.h \
	%D%/scan.c %D%/scan.h \
	%D%/view.c %D%/view.h
