libcordon_a_SOURCES += \
	src/sandbox/sandbox.c src/sandbox/sandbox.h
