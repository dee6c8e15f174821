libhost_a_SOURCES += \
	%D%/cgroup.c %D%/cgroup.h \
	%D%/cgroup_scope.c \
	%D%/limits.c %D%/limits.h
