libhost_a_SOURCES += \
	%D%/access.c %D%/access.h \
	%D%/bases.c %D%/bases.h \
	%D%/build.c %D%/build.h \
	%D%/flatten.c %D%/flatten.h \
	%D%/flush.c %D%/flush.h \
	%D%/layer.c %D%/layer.h \
	%D%/listing.c %D%/listing.h \
	%D%/merged_index.c %D%/merged_index.h \
	%D%/repair.c %D%/repair.h \
	%D%/rewrite.c %D%/rewrite.h \
	%D%/scan.c %D%/scan_bases.c %D%/scan_copies.c %D%/scan.h %D%/scan_walk.h \
	%D%/stamps.c %D%/stamps.h \
	%D%/usage.c %D%/usage.h \
	%D%/view.c %D%/view.h
