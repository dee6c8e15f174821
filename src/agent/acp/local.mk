libagent_a_SOURCES += \
	%D%/content.c %D%/content.h \
	%D%/server.c %D%/server.h \
	%D%/thread.c %D%/thread.h

dist_man_MANS += man/cordon-acp.1
