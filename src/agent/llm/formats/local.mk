libagent_a_SOURCES += \
	%D%/anthropic.c \
	%D%/gemini.c \
	%D%/ollama.c \
	%D%/openai.c \
	%D%/responses.c \
	%D%/wire.c
