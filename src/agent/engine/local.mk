libagent_a_SOURCES += \
	%D%/commands.c %D%/commands.h \
	%D%/engine.c %D%/engine.h \
	%D%/link.c %D%/link.h \
	%D%/review.c %D%/review.h \
	%D%/tasks.c %D%/tasks.h
