libagent_a_SOURCES += \
	%D%/display.c %D%/display.h \
	%D%/journal.c %D%/journal.h \
	%D%/markdown.c %D%/markdown.h \
	%D%/report.c %D%/report.h
