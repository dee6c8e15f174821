libhost_a_SOURCES += \
	%D%/repo.c %D%/repo.h \
	%D%/workspace.c %D%/workspace.h
