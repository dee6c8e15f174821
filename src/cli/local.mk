libcordon_a_SOURCES += \
	src/cli/cli.c src/cli/cli.h \
	src/cli/open_box.c src/cli/open_box.h \
	src/cli/print.c src/cli/print.h

cordon_SOURCES += \
	src/cli/main.c \
	src/cli/discard.c \
	src/cli/fork.c \
	src/cli/gc.c \
	src/cli/list.c \
	src/cli/log.c \
	src/cli/rollback.c \
	src/cli/snapshot.c
