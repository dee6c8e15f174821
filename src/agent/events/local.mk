libagent_a_SOURCES += \
	%D%/display.c %D%/display.h \
	%D%/report.c %D%/report.h
