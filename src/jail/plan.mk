libcordon_a_SOURCES += \
	src/common/wire/plan.c src/common/wire/plan.h \
	src/jail/plan/draft.h \
	src/jail/plan/git.c \
	src/common/git/config.c src/common/git/config.h \
	src/common/git/index.c src/common/git/index.h \
	src/jail/plan/glob.c \
	src/jail/plan/grants.c \
	src/jail/plan/identity.c \
	src/jail/plan/make.c \
	src/jail/plan/owners.c \
	src/jail/plan/paths.c \
	src/host/secrets/scrub.c src/host/secrets/scrub.h \
	src/jail/plan/secrets.c \
	src/jail/plan/settings.c \
	src/jail/plan/toolchains.c \
	src/jail/plan/tracked.c

UNIT_TESTS += tests/unit/plan_files
