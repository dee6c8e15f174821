libagent_a_SOURCES += \
	%D%/attempt.c %D%/attempt.h \
	%D%/chat.c %D%/chat.h \
	%D%/client.c %D%/client.h \
	%D%/errors.c %D%/errors.h \
	%D%/headers.c %D%/headers.h \
	%D%/llm.h \
	%D%/models.c %D%/models.h \
	%D%/probe.c %D%/probe.h \
	%D%/provider.c %D%/provider.h \
	%D%/redact.c \
	%D%/send.c \
	%D%/tokens.c

nobase_dist_pkgdata_DATA += data/model-errors.json data/models.json data/providers.json
dist_man_MANS += man/cordon-models.5

include src/agent/llm/calls/local.mk
include src/agent/llm/formats/local.mk
include src/agent/llm/transport/local.mk
