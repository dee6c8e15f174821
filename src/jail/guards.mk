libcordon_a_SOURCES += \
	src/jail/cgroup.c src/jail/cgroup.h src/jail/cgroup_scope.c \
	src/jail/diagnose.c src/jail/diagnose.h \
	src/jail/diagnose_facts.c src/jail/diagnose_facts.h \
	src/jail/filter.c src/jail/filter.h src/jail/filter_parts.h \
	src/jail/filter_bpf.c src/jail/filter_cache.c src/jail/filter_calls.c \
	src/jail/filter_compile.c src/jail/filter_fixed.c src/jail/filter_install.c \
	src/jail/filter_profile.c \
	src/base/freezer.c src/base/freezer.h \
	src/jail/kernel.c src/jail/kernel.h \
	src/jail/limits.c src/jail/limits.h src/jail/limits_enter.c \
	src/jail/limits_disk.c src/jail/limits_watch.c src/jail/limits_watch.h

nobase_dist_pkgdata_DATA += policy/seccomp.json
