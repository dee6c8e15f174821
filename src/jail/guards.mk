libcordon_a_SOURCES += \
	src/host/jail/limits/cgroup.c src/host/jail/limits/cgroup.h src/host/jail/limits/cgroup_scope.c \
	src/host/jail/diagnose/diagnose.c src/host/jail/diagnose/diagnose.h \
	src/host/jail/diagnose/facts.c src/host/jail/diagnose/facts.h src/host/jail/diagnose/try.c \
	src/host/jail/seccomp/filter.c src/host/jail/seccomp/filter.h src/host/jail/seccomp/parts.h \
	src/common/wire/bpf.c src/host/jail/seccomp/cache.c src/host/jail/seccomp/calls.c \
	src/host/jail/seccomp/compile.c src/host/jail/seccomp/fixed.c src/init/seccomp.c \
	src/host/jail/seccomp/profile.c \
	src/common/base/freezer.c src/common/base/freezer.h \
	src/common/base/kernel.c src/common/base/kernel.h \
	src/host/jail/limits/limits.c src/host/jail/limits/limits.h src/init/limits.c \
	src/host/jail/limits/disk.c src/host/jail/limits/watch.c src/host/jail/limits/watch.h

nobase_dist_pkgdata_DATA += policy/seccomp.json data/apparmor.in

cordon_SOURCES += \
	src/cli/doctor.c src/cli/doctor.h \
	src/cli/doctor_apparmor.c src/cli/doctor_jail.c src/cli/doctor_parsers.c

# The profile for the installed paths, ready to be copied to /etc/apparmor.d.
apparmordir = $(pkgdatadir)
apparmor_DATA = cordon-apparmor
CLEANFILES += cordon-apparmor
cordon-apparmor: data/apparmor.in Makefile
	$(AM_V_GEN)sed 's|[@]bindir@|$(bindir)|; s|[@]pkglibexecdir@|$(pkglibexecdir)|' \
	    $(srcdir)/data/apparmor.in >$@

UNIT_TESTS += tests/unit/diagnose tests/unit/filter

.PHONY: check-vm bench-vm
check-vm: all
	$(srcdir)/tests/vm/run check
bench-vm: all
	$(srcdir)/tests/vm/run bench

dist_man_MANS += man/cordon-doctor.1
dist_doc_DATA += docs/ci.md docs/limits.md docs/seccomp.md
