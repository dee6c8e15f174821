libhost_a_SOURCES += \
	%D%/builder.h \
	%D%/git.c \
	%D%/glob.c \
	%D%/grants.c \
	%D%/identity.c \
	%D%/make.c %D%/make.h \
	%D%/owners.c \
	%D%/paths.c \
	%D%/secrets.c \
	%D%/settings.c \
	%D%/toolchains.c \
	%D%/tracked.c

UNIT_TESTS += tests/host/plan/unit_files
