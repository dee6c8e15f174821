libreview_a_SOURCES += \
	%D%/branch.c %D%/branch.h \
	%D%/branch_tree.c %D%/branch_tree.h \
	%D%/commits.c %D%/commits.h \
	%D%/import.c %D%/import.h \
	%D%/judge.c %D%/judge.h \
	%D%/leftovers.c %D%/leftovers.h \
	%D%/message.c %D%/message.h \
	%D%/move.c \
	%D%/plan.c \
	%D%/repos.h \
	%D%/report.c \
	%D%/submodules.c %D%/submodules.h
