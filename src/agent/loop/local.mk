libagent_a_SOURCES += \
	%D%/agent.c %D%/agent.h \
	%D%/attempts.c %D%/attempts.h \
	%D%/briefing.c %D%/briefing.h \
	%D%/finish.c %D%/finish.h \
	%D%/budget.c %D%/budget.h \
	%D%/guide.c %D%/guide.h \
	%D%/loop.c %D%/loop.h \
	%D%/notes.c %D%/notes.h \
	%D%/prepare.c %D%/prepare.h \
	%D%/progress.c %D%/progress.h \
	%D%/recovery.c %D%/recovery.h \
	%D%/session.c %D%/session.h \
	%D%/task.c %D%/task.h \
	%D%/transcript.c %D%/transcript.h
