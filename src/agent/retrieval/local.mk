libagent_a_SOURCES += \
	%D%/call.c %D%/call.h \
	%D%/meaning.c %D%/meaning.h \
	%D%/retrieval.c %D%/retrieval.h \
	%D%/servers.c %D%/servers.h \
	%D%/vectors.c %D%/vectors.h
