libhost_a_SOURCES += \
	%D%/applied.c %D%/applied.h \
	%D%/box.c %D%/box.h \
	%D%/capture.c \
	%D%/changed.c %D%/changed.h \
	%D%/commits.c %D%/commits.h \
	%D%/copy.c %D%/copy.h \
	%D%/history.c %D%/history.h \
	%D%/internal.h \
	%D%/journal.c %D%/journal.h \
	%D%/live.c %D%/live.h \
	%D%/lock.c \
	%D%/project.c %D%/project.h \
	%D%/rebased.c \
	%D%/record.c \
	%D%/recover.c \
	%D%/run.c %D%/run.h \
	%D%/seal.c \
	%D%/snapshot.c \
	%D%/store.c %D%/store.h \
	%D%/sweep.c %D%/sweep.h \
	%D%/upper.c %D%/upper.h \
	%D%/view.c %D%/view.h

include src/host/box/layers/local.mk
include src/host/box/replica/local.mk
