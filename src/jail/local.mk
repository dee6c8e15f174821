libcordon_a_SOURCES += \
	src/common/wire/channel.c src/common/wire/channel.h \
	src/host/jail/ns/command.c \
	src/host/jail/ns/jail.c src/host/jail/ns/jail.h \
	src/host/jail/ns/launch.c src/host/jail/ns/launch.h \
	src/common/base/mounts.c src/common/base/mounts.h \
	src/host/jail/io/pump.c src/host/jail/io/pump.h \
	src/host/jail/ns/session.c src/host/jail/ns/session.h \
	src/common/wire/setup.c src/common/wire/setup.h \
	src/host/jail/io/signals.c src/host/jail/io/signals.h \
	src/host/jail/io/streams.c src/host/jail/io/streams.h \
	src/host/jail/io/terminal.c src/host/jail/io/terminal.h \
	src/host/jail/ns/work.c src/host/jail/ns/work.h

pkglibexec_PROGRAMS += cordon-init
cordon_init_SOURCES = \
	src/init/build.h \
	src/init/init.h \
	src/init/layer.c src/init/layer.h \
	src/init/listener.c src/init/listener.h \
	src/init/main.c \
	src/init/move.c src/init/move.h \
	src/init/network.c src/init/network.h \
	src/init/procs.c src/init/procs.h \
	src/init/requests.c \
	src/init/root.c src/init/root.h \
	src/init/spawn.c src/init/spawn.h \
	src/init/system.c \
	src/init/volume.c
cordon_init_LDADD = libcordon.a $(CAP_LIBS)

cordon_SOURCES += \
	src/cli/foreground.c src/cli/foreground.h \
	src/cli/run.c \
	src/cli/shell.c

dist_man_MANS += man/cordon-run.1 man/cordon-shell.1
dist_doc_DATA += docs/security.md

UNIT_TESTS += tests/unit/channel

noinst_PROGRAMS += jail-driver
jail_driver_SOURCES = tests/programs/jail_driver.c
jail_driver_LDADD = $(SANDBOX_LIBS)

.PHONY: check-cpython
check-cpython: all
	$(srcdir)/tests/cpython-suite ./cordon
