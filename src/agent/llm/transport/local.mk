libagent_a_SOURCES += \
	%D%/endpoint.c %D%/endpoint.h \
	%D%/http.c %D%/http.h \
	%D%/stream.c %D%/stream.h
