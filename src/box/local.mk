libcordon_a_SOURCES += \
	src/host/box/access.c src/host/box/access.h \
	src/host/box/box.c src/host/box/box.h \
	src/host/box/build.c src/host/box/build.h \
	src/host/box/fold.c src/host/box/fold.h \
	src/common/git/diff.c src/common/git/diff.h \
	src/host/box/graft.c \
	src/host/box/history.c src/host/box/history.h \
	src/host/box/internal.h \
	src/host/box/journal.c src/host/box/journal.h \
	src/host/box/layer.c src/host/box/layer.h \
	src/host/box/live.c \
	src/host/box/lock.c \
	src/host/box/merge.c \
	src/host/box/record.c \
	src/host/box/recover.c \
	src/host/box/repo.c src/host/box/repo.h \
	src/host/box/run.c src/host/box/run.h \
	src/host/box/scan.c src/host/box/scan.h \
	src/host/box/seal.c \
	src/host/box/spare.c \
	src/host/box/store.c src/host/box/store.h \
	src/host/box/sweep.c src/host/box/sweep.h \
	src/host/box/upper.c src/host/box/upper.h \
	src/host/box/view.c src/host/box/view.h \
	src/host/box/workspace.c src/host/box/workspace.h
