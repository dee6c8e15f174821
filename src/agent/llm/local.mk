libagent_a_SOURCES += \
	%D%/arguments.c %D%/arguments.h \
	%D%/attempt.c %D%/attempt.h \
	%D%/chat.c %D%/chat.h \
	%D%/client.c %D%/client.h \
	%D%/describe.c %D%/describe.h \
	%D%/endpoint.c %D%/endpoint.h \
	%D%/failure.c %D%/failure.h \
	%D%/format.h \
	%D%/http.c %D%/http.h \
	%D%/llm.h \
	%D%/models.c %D%/models.h \
	%D%/printed.c %D%/printed.h \
	%D%/probe.c %D%/probe.h \
	%D%/provider.c %D%/provider.h \
	%D%/python.c %D%/python.h \
	%D%/send.c \
	%D%/stream.c %D%/stream.h \
	%D%/tokens.c \
	%D%/turn.c %D%/turn.h

nobase_dist_pkgdata_DATA += data/models.json data/printed-calls.txt

include src/agent/llm/formats/local.mk
