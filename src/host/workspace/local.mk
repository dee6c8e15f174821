libhost_a_SOURCES += \
	%D%/host_git.c %D%/host_git.h \
	%D%/repo.c %D%/repo.h \
	%D%/workspace.c %D%/workspace.h
