libhost_a_SOURCES += \
	%D%/access.c %D%/access.h \
	%D%/box.c %D%/box.h \
	%D%/build.c %D%/build.h \
	%D%/fold.c %D%/fold.h \
	%D%/rewrite.c \
	%D%/history.c %D%/history.h \
	%D%/internal.h \
	%D%/journal.c %D%/journal.h \
	%D%/layer.c %D%/layer.h \
	%D%/live.c \
	%D%/lock.c \
	%D%/merge.c \
	%D%/record.c \
	%D%/recover.c \
	%D%/run.c %D%/run.h \
	%D%/scan.c %D%/scan.h \
	%D%/seal.c \
	%D%/spare.c \
	%D%/store.c %D%/store.h \
	%D%/sweep.c %D%/sweep.h \
	%D%/upper.c %D%/upper.h \
	%D%/view.c %D%/view.h
