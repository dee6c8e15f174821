libcordon_a_SOURCES += src/llm/llm.h
