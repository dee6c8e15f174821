cordon_init_SOURCES += \
	%D%/btrfs.c %D%/btrfs.h \
	%D%/build.h \
	%D%/client.c %D%/client.h \
	%D%/commands.c \
	%D%/cover.c %D%/cover.h \
	%D%/init.h \
	%D%/landlock.c \
	%D%/layer.c %D%/layer.h \
	%D%/limits.c %D%/limits.h \
	%D%/listener.c %D%/listener.h \
	%D%/main.c \
	%D%/move.c %D%/move.h \
	%D%/namespaces.c \
	%D%/network.c %D%/network.h \
	%D%/procs.c %D%/procs.h \
	%D%/requests.c \
	%D%/root.c %D%/root.h \
	%D%/seccomp.c %D%/seccomp.h \
	%D%/spawn.c %D%/spawn.h \
	%D%/system.c \
	%D%/tier.h \
	%D%/volume.c

include src/init/landlock/local.mk
