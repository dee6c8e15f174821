libcordon_a_SOURCES += \
	src/box/access.c src/box/access.h \
	src/box/box.c src/box/box.h \
	src/box/build.c src/box/build.h \
	src/box/fold.c src/box/fold.h \
	src/common/git/diff.c src/common/git/diff.h \
	src/box/graft.c \
	src/box/history.c src/box/history.h \
	src/box/internal.h \
	src/box/journal.c src/box/journal.h \
	src/box/layer.c src/box/layer.h \
	src/box/live.c \
	src/box/lock.c \
	src/box/merge.c \
	src/box/record.c \
	src/box/recover.c \
	src/box/repo.c src/box/repo.h \
	src/box/run.c src/box/run.h \
	src/box/scan.c src/box/scan.h \
	src/box/seal.c \
	src/box/spare.c \
	src/box/store.c src/box/store.h \
	src/box/sweep.c src/box/sweep.h \
	src/box/top.c src/box/top.h \
	src/box/view.c src/box/view.h \
	src/box/workspace.c src/box/workspace.h
