libcordon_a_SOURCES += \
	src/sandbox/network.c src/sandbox/network.h
