libhost_a_SOURCES += \
	%D%/cache.c \
	%D%/calls.c \
	%D%/compile.c \
	%D%/filter.c %D%/filter.h \
	%D%/fixed.c \
	%D%/parts.h \
	%D%/profile.c

nobase_dist_pkgdata_DATA += policy/seccomp.json
UNIT_TESTS += tests/host/jail/unit_filter
tests_host_jail_unit_filter_SOURCES = tests/host/jail/unit_filter.c src/init/seccomp.c
