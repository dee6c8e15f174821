libreview_a_SOURCES += \
	%D%/branch.c %D%/branch.h \
	%D%/branch_tree.c %D%/branch_tree.h \
	%D%/commits.c %D%/commits.h \
	%D%/host_git.c %D%/host_git.h \
	%D%/move.c \
	%D%/plan.c
