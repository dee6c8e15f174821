libagent_a_SOURCES += \
	%D%/anthropic.c \
	%D%/failure.c %D%/failure.h \
	%D%/format.h \
	%D%/gemini.c \
	%D%/messages.c \
	%D%/ollama.c \
	%D%/openai.c \
	%D%/responses.c \
	%D%/turn.c %D%/turn.h
