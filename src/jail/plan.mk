libcordon_a_SOURCES += \
	src/common/wire/plan.c src/common/wire/plan.h \
	src/host/plan/builder.h \
	src/host/plan/git.c \
	src/common/git/config.c src/common/git/config.h \
	src/common/git/index.c src/common/git/index.h \
	src/host/plan/glob.c \
	src/host/plan/grants.c \
	src/host/plan/identity.c \
	src/host/plan/make.c \
	src/host/plan/owners.c \
	src/host/plan/paths.c \
	src/host/secrets/scrub.c src/host/secrets/scrub.h \
	src/host/plan/secrets.c \
	src/host/plan/settings.c \
	src/host/plan/toolchains.c \
	src/host/plan/tracked.c

UNIT_TESTS += tests/unit/plan_files
